"""What one finished run contributes to a comparison."""

from pathlib import Path
from typing import Any

import numpy as np

from components.core.records import Card, Metrics, Searched, Summary
from components.data.store import Dataset
from export import latency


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


def answers(run: Path, domain: str, data: Dataset) -> tuple[np.ndarray, float]:
    """Which labeled test images the export gets right, and how many independent ones they are worth."""
    from components.quality.stored import Stored  # too slow to import for --help

    test = Stored.of(run / "evaluate", data).scored(domain, "test")
    return test.right[test.scored], test.tally().worth
