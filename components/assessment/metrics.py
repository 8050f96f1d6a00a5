"""Figures from predictions. Classes are indices into `names`, whose first `head_size` the model can give."""

import collections
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from components.data.label_rounds import NONE_OF_THESE
from components.data.store import NO_LABEL
from export.signature import NONE

_Z = 1.959964  # two-sided 95%


def wilson_interval(correct: float, count: float) -> tuple[float, float]:
    """The 95% Wilson score interval, which stays sound for few images and near 100%."""
    center = (correct + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(correct * (count - correct) / count + _Z**2 / 4) / (count + _Z**2)
    # Exact at the ends, where rounding could leave the accuracy outside its own interval.
    return center - half if correct else 0.0, center + half if correct < count else 1.0


@dataclasses.dataclass(frozen=True)
class Predictions:
    """What the model said of some images, and their labels."""

    names: tuple[str, ...]
    head_size: int
    labels: np.ndarray
    predicted: np.ndarray  # `NONE` for none of these, which counts as a mistake
    confidence: np.ndarray

    @property
    def scored(self) -> np.ndarray:
        """Which images count: all with a label, unless no label is one of the model's classes."""
        labeled = self.labels != NO_LABEL
        return labeled & (self.labels[labeled] < self.head_size).any()

    @property
    def right(self) -> np.ndarray:
        return (self.labels == self.predicted) & (self.predicted != NONE)

    def name(self, index: int) -> str:
        return NONE_OF_THESE if index == NONE else self.names[index]

    def score(self) -> dict[str, Any]:
        """Accuracy. An image of a class that the head lacks is a mistake, as it would be in use."""
        count, correct = int(self.scored.sum()), int(self.right.sum())
        labels, right = self.labels[self.scored], self.right[self.scored]
        present, sizes = np.unique(labels, return_counts=True)
        return {
            "accuracy": correct / count if count else None,
            "balanced_accuracy": float((np.bincount(labels, right)[present] / sizes).mean())
            if count
            else None,
            "interval": wilson_interval(correct, count) if count else None,
            "count": count,
            "correct": correct,
            "outside_head": int((self.labels >= self.head_size).sum()),
        }

    def answers(self) -> dict[str, int]:
        """How often each class was predicted, which needs no labels."""
        counts = collections.Counter(self.predicted.tolist())
        return {self.name(index): count for index, count in counts.most_common()}

    def per_class(self) -> dict[str, dict[str, Any]]:
        """Recall and precision among the scored images. A class neither present nor predicted is left out."""
        labels, predicted = self.labels[self.scored], self.predicted[self.scored]
        counts = [np.bincount(x[x >= 0], minlength=len(self.names)).tolist() for x in (labels, predicted)]
        hits = np.bincount(labels[labels == predicted], minlength=len(self.names)).tolist()
        return {
            name: {
                "count": count,
                "recall": correct / count if count else None,
                "interval": wilson_interval(correct, count) if count else None,
                "precision": correct / chosen if chosen else None,
            }
            for name, count, chosen, correct in zip(self.names, *counts, hits, strict=True)
            if count or chosen
        }

    def confusion(self) -> dict[str, dict[str, int]]:
        """Counts by label, then by prediction. Zeros are left out, or 1,000 classes would need a million."""
        pairs = zip(self.labels[self.scored].tolist(), self.predicted[self.scored].tolist(), strict=True)
        table: dict[str, dict[str, int]] = {}
        for (label, predicted), count in sorted(collections.Counter(pairs).items()):
            table.setdefault(self.names[label], {})[self.name(predicted)] = count
        return table

    def mistakes(self) -> np.ndarray:
        """The positions of the mistakes, the most confident first."""
        wrong = np.flatnonzero(self.scored & ~self.right)
        return wrong[np.argsort(-self.confidence[wrong], kind="stable")]

    def details(self, rows: np.ndarray, paths: Sequence[str], most: int | None = None) -> dict[str, Any]:
        """Where it fails. `rows` gives each image's place in `paths`."""
        mistakes = [
            {
                "row": int(rows[index]),
                "path": paths[rows[index]],
                "label": self.names[self.labels[index]],
                "predicted": self.name(self.predicted[index]),
                "probability": float(self.confidence[index]),
            }
            for index in self.mistakes()[:most]
        ]
        return {"per_class": self.per_class(), "confusion": self.confusion(), "mistakes": mistakes}

    def __add__(self, other: "Predictions") -> "Predictions":
        arrays = ("labels", "predicted", "confidence")
        joined = (np.concatenate([getattr(self, name), getattr(other, name)]) for name in arrays)
        return Predictions(self.names, self.head_size, *joined)
