"""Writes the INT8 files, each with a head and a decision of its own, and holds them to the float model."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import keras
import numpy as np
from tensorflow.lite.python.convert_phase import ConverterError
from threadpoolctl import threadpool_limits

from components.core.chunks import chunks
from components.core.errors import GateError
from components.core.records import Values
from components.core.runtime import muted_stderr
from components.core.sizes import size_of
from components.core.stage import Context
from components.data.store import NO_LABEL
from components.export import ExportOptions
from components.export.handover import synthetic_images
from components.quality import recall
from export import lite
from export.balance import balanced
from export.decision import Decision
from export.head import last_dense
from export.inference import Classifier, Inspector
from export.onnx_model import write_onnx
from export.quantize import is_transformer, set_head, write_int8

_CALIBRATED, _FITTED, _HELD_OUT = 126, 512, 1024  # images
_BATCH = 7  # calibration holds every activation of a batch
_SPANNED = 2  # batches, whose extremes LiteRT takes for the ranges
_EDGE = 0.95  # a quantile


class Quantizer:
    """A file that strays by more than the `tolerance` raises `GateError`."""

    def __init__(
        self, model: keras.Model, path: Path, decision: Decision, context: Context, head: Sequence[str]
    ) -> None:
        """`path` is the float model's ONNX file."""
        self.has_tokens = is_transformer(path)
        self._decision, self._head = decision, head
        self._tolerance = context.settings[ExportOptions].int8_tolerance
        data = context.data.at(size_of(model.input_shape[1:3]))
        domain = data.served_domain(head)
        train = data.subset(domain, "train")[:_FITTED]
        validation, test = (data.subset(domain, split)[: _HELD_OUT // 2] for split in ("validation", "test"))
        # Only validation labels judge. The other images are there to tell a share of 3% from one of 6%.
        images = (train + validation + test).relabeled(
            data.classes, tuple(dict.fromkeys([*head, *data.classes]))
        )
        self._labels = np.where(np.isin(images.rows, validation.rows), images.labels, NO_LABEL)
        self._images = images.take(size=data.image_size)
        self._train = self._images[: len(train)]
        _, self._answers, features = _each(Inspector(path, threads=1).inspect, self._images)
        self._features = features[: len(train)]
        # With a blur in each batch, the ranges hold what is strange in an image, and it is still rejected.
        real, blurs = self._train[:_CALIBRATED], itertools.cycle(synthetic_images(8, data.image_size)[1::3])
        self._batches = [np.stack([*each, next(blurs)]) for each in chunks(real, _BATCH)]
        self._model = balanced(model, np.concatenate([each[:-1] for each in self._batches[:_SPANNED]]))

    def onnx(self, path: Path, metadata: Mapping[str, str]) -> Values:
        """Returns the file's entry in `model.json`."""
        write_onnx(self._model, path, metadata)
        write_int8(path, path, self._batches)
        set_head(path, *self._refitted(_each(Inspector(path, threads=1).inspect, self._train)[2]))
        found = self._judged(path, _each(Classifier(path, threads=1).decide, self._images)[1])
        return found | {"calibration_images": 0 if self.has_tokens else len(self._train[:_CALIBRATED])}

    def tflite(self, path: Path) -> Values:
        calibrated, dense = np.concatenate(self._batches[:_SPANNED]), last_dense(self._model)
        before = dense.get_weights()
        try:
            with muted_stderr():
                lite.write_integer(self._model, path, calibrated)
                *weights, decision = self._refitted(lite.load(path)[0](self._train)[0])
                dense.set_weights(weights)
                lite.write_integer(self._model, path, calibrated, decision)
                dense.set_weights(before)
                answers = lite.load(path)[0](self._images)[1]
        except (RuntimeError, ConverterError) as error:
            raise GateError(f"LiteRT cannot run this network in integers ({str(error)[:200]}).") from None
        return self._judged(path, answers)

    @threadpool_limits.wrap(limits=1)  # so that the file does not depend on the thread count
    def _refitted(self, rounded: np.ndarray) -> tuple[np.ndarray, np.ndarray, Decision]:
        """A head and a decision that make of the `rounded` features what the float ones make of the exact."""
        kernel, bias = last_dense(self._model).get_weights()
        exact, old = self._features, self._decision
        logits, shift = exact @ kernel + bias, (rounded - exact).mean(0)
        bias = bias - shift @ kernel
        # A class with a required recall is the answer as often as before.
        answers = (logits + np.log(old.weights)).argmax(1)
        alarms = {int(x): int(np.sum(answers == x)) for x in np.flatnonzero(old.weights > 1)}
        new = dataclasses.replace(old, weights=recall.weights_for_counts(rounded @ kernel + bias, alarms))
        if not old.center.any():
            return kernel, bias, new
        new = dataclasses.replace(new, center=old.center + shift)
        (far, along), (was_far, was_along) = _edges(new, rounded), _edges(old, exact)
        # Rounding adds the same noise to every distance, and none of it lies along the axes.
        left = 1 - (1 - old.most_left) * min(1, along / was_along)
        return kernel, bias, dataclasses.replace(new, reach=old.reach + max(0, far - was_far), most_left=left)

    def _judged(self, path: Path, answers: np.ndarray) -> Values:
        required = {at: name for at, name in enumerate(self._head) if self._decision.weights[at] > 1}
        found = compare(self._labels, self._answers, answers, required)
        if found["drop"] > self._tolerance:
            raise GateError(
                f"it loses {found['drop']:.4f} in {found['judged_by']} against the float model, above "
                f"--export_int8_tolerance={self._tolerance:g}. Raise the tolerance, or do without it."
            )
        return found | {"bytes": path.stat().st_size, "tolerance": self._tolerance}


def compare(labels: np.ndarray, exact: np.ndarray, int8: np.ndarray, required: Mapping[int, str]) -> Values:
    """The largest of its losses judges it. Among few images one answer is no evidence, and is spared."""

    def loss(before: np.ndarray, after: np.ndarray, count: int) -> float:
        return (before.sum() - after.sum() - 1) / max(1, count)

    labeled = labels != NO_LABEL
    hits = [labeled & (each == labels) for each in (exact, int8)]
    losses = {"agreement": np.mean(int8 != exact), "accuracy": loss(hits[0], hits[1], labeled.sum())}
    for label, name in required.items():
        losses[f"answers of {name!r}"] = loss(exact == label, int8 == label, np.sum(exact == label))
        own = labels == label
        losses[f"recall of {name!r}"] = loss(hits[0][own], hits[1][own], own.sum())
    worst = max(losses, key=losses.__getitem__)
    return {
        "images": len(labels),
        "labeled": int(labeled.sum()),
        "accuracy": float(hits[1].sum() / labeled.sum()) if labeled.any() else None,
        "float_accuracy": float(hits[0].sum() / labeled.sum()) if labeled.any() else None,
        "agreement": float(np.mean(int8 == exact)),
        "judged_by": worst,
        "drop": float(losses[worst]),
    }


def _edges(decision: Decision, features: np.ndarray) -> tuple[float, float]:
    """A large distance, and a small share of one that lies along the axes."""
    distances = decision.distances(features)
    left = distances / (((features - decision.center) ** 2).sum(1) + 1e-12)
    return np.quantile(distances, _EDGE), 1 + 1e-9 - np.quantile(left, _EDGE)


def _each(run: Callable[[np.ndarray], Sequence[np.ndarray]], images: np.ndarray) -> list[np.ndarray]:
    """One at a time, as `predict` does: a transformer takes its ranges from the whole batch."""
    return list(map(np.concatenate, zip(*(run(image[None]) for image in images), strict=True)))
