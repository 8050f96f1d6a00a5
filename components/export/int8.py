"""Writes the INT8 model and holds it against the float one."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from components.core.errors import GateError
from components.core.randomness import generator
from components.data.store import NO_LABEL, Dataset, Subset
from export.inference import Classifier
from export.latency import measure_latency
from export.quantize import is_transformer, write_int8
from export.signature import BATCH_SIZE

CALIBRATION_IMAGES = 256
_CALIBRATION_BATCH = 8  # calibration holds every activation of a batch


def export_int8(
    float_path: Path, data: Dataset, domain: str, head: tuple[str, ...], tolerance: float, threads: int
) -> dict[str, Any]:
    """Writes `model.int8.onnx` beside the float file, and returns its entry in `model.json`."""
    path = float_path.with_suffix(".int8.onnx")
    train = data.subset(domain, "train")
    calibration = train[np.sort(generator(0, "calibration").permutation(len(train))[:CALIBRATION_IMAGES])]
    write_int8(float_path, path, _batches(calibration, data.image_size, _CALIBRATION_BATCH))

    split = "validation" if len(data.subset(domain, "validation")) else "train"
    subset = data.subset(domain, split).relabeled(data.classes, tuple(dict.fromkeys(head + data.classes)))
    exact, int8 = (_predict(Classifier(each), subset, data.image_size) for each in (float_path, path))
    result = compare(subset.labels, exact, int8, len(head))
    if result["drop"] > tolerance:
        raise GateError(
            f"Export blocked: the INT8 model loses {result['drop']:.4f} in {result['judged_by']} against the "
            f"float model on the {domain}'s {split} images, above --export_int8_tolerance={tolerance:g}. "
            "Raise the tolerance, or export without --export_int8."
        )
    return {
        "bytes": path.stat().st_size,
        "latency": dataclasses.asdict(measure_latency(path, threads)),
        "calibration_images": 0 if is_transformer(float_path) else len(calibration),
        "domain": domain,
        "split": split,
        **result,
        "tolerance": tolerance,
    }


def compare(labels: np.ndarray, exact: np.ndarray, int8: np.ndarray, head_size: int) -> dict[str, Any]:
    """Judges by accuracy where most images have a label of the model's classes, else by agreement."""
    labeled = int((labels != NO_LABEL).sum())
    known = int(((labels != NO_LABEL) & (labels < head_size)).sum())
    hits, float_hits = (int(((each == labels) & (labels != NO_LABEL)).sum()) for each in (int8, exact))
    changed = int((int8 != exact).sum())
    by_accuracy = 2 * known > len(labels)
    return {
        "images": len(labels),
        "labeled": labeled,
        "accuracy": hits / labeled if known else None,
        "float_accuracy": float_hits / labeled if known else None,
        "agreement": 1 - changed / len(labels),
        "judged_by": "accuracy" if by_accuracy else "agreement",
        "drop": (float_hits - hits) / labeled if by_accuracy else changed / len(labels),
    }


def _batches(subset: Subset, size: int, count: int) -> Iterator[np.ndarray]:
    for start in range(0, len(subset), count):
        yield subset.take(slice(start, start + count), size)


def _predict(classifier: Classifier, subset: Subset, size: int) -> np.ndarray:
    return np.concatenate([classifier.decide(images)[1] for images in _batches(subset, size, BATCH_SIZE)])
