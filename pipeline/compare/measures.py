"""What one finished run contributes to a comparison."""

from pathlib import Path
from typing import Any

import numpy as np

from components.core.files import read_json
from components.data.store import Dataset
from export import latency

_BATCH = 32


def figures(run: Path, domain: str, latency_threads: int) -> dict[str, Any]:
    metrics = read_json(run / "evaluate" / "metrics.json")
    search = read_json(run / "search" / "summary.json") if (run / "search").exists() else {}
    return {
        "accuracy": metrics[domain]["accuracy"],
        "interval": metrics[domain]["interval"],
        "parameters": metrics["parameters"],
        # Timed again, because other arms may have been training when the export was.
        "latency_ms": latency.measure_latency(run / "export" / "model.onnx", latency_threads).median_ms,
        "search_method": search.get("method"),
        "search_seconds": search.get("seconds"),
        "race_seconds": read_json(run / "tune" / "summary.json").get("seconds"),
        "distance": search.get("distance"),
        "genotype": read_json(run / "export" / "model.json")["genotype"],
        "warnings": [
            warning
            for stage in ("teach", "search", "tune", "retrain", "evaluate")
            if (path := run / stage / "summary.json").exists()
            for warning in read_json(path).get("warnings", [])
        ],
    }


def right_answers(run: Path, domain: str, data: Dataset) -> np.ndarray:
    """For each labeled test image, whether the exported model gets it right."""
    from export.inference import Classifier  # too slow to import for --help

    head = tuple(read_json(run / "retrain" / "summary.json")["classes"])
    classifier = Classifier(run / "export" / "model.onnx")
    data = data.at(classifier.image_shape[0])
    test = data.scoring_subset(domain, "test").labeled
    batches = (
        test.take(slice(start, start + _BATCH), data.image_size) for start in range(0, len(test), _BATCH)
    )
    predicted = np.concatenate([classifier.decide(images)[1] for images in batches])
    return (predicted >= 0) & (predicted == test.relabeled(data.classes, head).labels)
