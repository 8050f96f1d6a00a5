"""What one finished run contributes to a comparison."""

from pathlib import Path
from typing import Any

import numpy as np

from components.core.records import Card, Metrics, Searched, Summary
from components.core.sizes import size_of
from components.data.store import Dataset
from export import latency

_BATCH = 32


def figures(run: Path, domain: str, latency_threads: int) -> dict[str, Any]:
    metrics = Metrics.read(run / "evaluate")
    search = Searched.read(run / "search") if (run / "search").exists() else None
    trained = (run / stage for stage in ("teach", "search", "tune", "retrain", "evaluate"))
    return {
        "accuracy": metrics[domain].accuracy,
        "interval": metrics[domain].interval,
        "parameters": metrics.parameters,
        # Timed again, because other arms may have been training when the export was.
        "latency_ms": latency.measure_latency(run / "export" / "model.onnx", latency_threads).median_ms,
        "search_method": search and search.method,
        "search_seconds": search and search.seconds,
        "race_seconds": Summary.read(run / "tune").seconds,
        "distance": search and search.distance,
        "genotype": Card.read(run / "export").genotype,
        "warnings": [text for stage in trained if stage.exists() for text in Summary.read(stage).warnings],
    }


def right_answers(run: Path, domain: str, data: Dataset) -> np.ndarray:
    """For each labeled test image, whether the exported model gets it right."""
    from export.inference import Classifier  # too slow to import for --help

    head = tuple(Metrics.read(run / "evaluate").classes)
    classifier = Classifier(run / "export" / "model.onnx")
    data = data.at(size_of(classifier.image_shape[:2]))
    test = data.scoring_subset(domain, "test").labeled
    batches = (
        test.take(slice(start, start + _BATCH), data.image_size) for start in range(0, len(test), _BATCH)
    )
    predicted = np.concatenate([classifier.decide(images)[1] for images in batches])
    return (predicted >= 0) & (predicted == test.relabeled(data.classes, head).labels)
