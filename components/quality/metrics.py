"""Figures from predictions. Classes are indices into `names`, whose first `head_size` the model can give."""

import collections
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from components.data.store import NO_CLASS, NO_LABEL
from components.data.tables.label_rounds import NONE_OF_THESE
from components.quality.proof import Tally
from export.signature import NONE


def wilson_interval(correct: float, count: float) -> tuple[float, float]:
    """The 95% Wilson score interval, which stays sound for few images and near 100%."""
    from scipy.stats import binomtest  # slow to import

    whole = max(1, round(count))
    low, high = binomtest(round(correct * whole / count), whole).proportion_ci(method="wilson")
    return float(low), float(high)


def name_of(index: int, names: Sequence[str]) -> str:
    """Of a label or an answer."""
    return NONE_OF_THESE if index < 0 else names[index]


def interval(tally: Tally) -> tuple[float, float] | None:
    return wilson_interval(tally.share * tally.worth, tally.worth) if tally.count else None


@dataclasses.dataclass(frozen=True)
class Predictions:
    """What the model said of some images, and their labels."""

    names: tuple[str, ...]
    head_size: int
    labels: np.ndarray  # `NO_CLASS` for none of these
    predicted: np.ndarray  # `NONE` for none of these
    confidence: np.ndarray
    groups: np.ndarray  # images with the same number are one piece of evidence
    rows: np.ndarray  # each image's place in its data set

    @functools.cached_property
    def scored(self) -> np.ndarray:
        """Which images count: all with a label, unless every label is a class that the model lacks."""
        labeled = self.labels != NO_LABEL
        return labeled & (self.labels[labeled] < self.head_size).any()

    @property
    def answered(self) -> np.ndarray:
        """The answers, as labels."""
        return np.where(self.predicted == NONE, NO_CLASS, self.predicted)

    @functools.cached_property
    def right(self) -> np.ndarray:
        return self.labels == self.answered

    def name(self, index: int) -> str:
        return name_of(index, self.names)

    def tally(self, name: str | None = None) -> Tally:
        """Of the scored images, or of those of one class."""
        own = self.scored if name is None else self.labels == self.names.index(name)
        return Tally.of(self.right[own], self.groups[own])

    def score(self) -> dict[str, Any]:
        """Accuracy. An image of a class that the head lacks is a mistake, as it would be in use."""
        tally = self.tally()
        recalls = [x["recall"] for x in self.per_class().values() if x["count"]]
        return {
            "accuracy": tally.share if tally.count else None,
            "balanced_accuracy": float(np.mean(recalls)) if recalls else None,
            "interval": interval(tally),
            "count": tally.count,
            "correct": tally.right,
            "outside_head": int((self.labels >= self.head_size).sum()),
        }

    def answers(self) -> dict[str, int]:
        """How often each class was predicted, which needs no labels."""
        counts = collections.Counter(self.predicted.tolist())
        return {self.name(index): count for index, count in counts.most_common()}

    def per_class(self) -> dict[str, dict[str, Any]]:
        """Recall and precision among the scored images. A class neither present nor predicted is left out."""
        labels, answered, groups = (each[self.scored] for each in (self.labels, self.answered, self.groups))
        chosen, found = collections.Counter(answered.tolist()), {}
        for label in np.union1d(labels, answered[answered >= 0]).tolist():
            tally = Tally.of(answered[own := labels == label] == label, groups[own])
            found[self.name(label)] = {
                "count": tally.count,
                "recall": tally.share if tally.count else None,
                "interval": interval(tally),
                "precision": tally.right / chosen[label] if chosen[label] else None,
            }
        return found

    def confusion(self) -> dict[str, dict[str, int]]:
        """Counts by label, then by prediction. Zeros are left out, or 1,000 classes would need a million."""
        pairs = zip(self.labels[self.scored].tolist(), self.predicted[self.scored].tolist(), strict=True)
        table: dict[str, dict[str, int]] = {}
        for (label, predicted), count in sorted(collections.Counter(pairs).items()):
            table.setdefault(self.name(label), {})[self.name(predicted)] = count
        return table

    def mistakes(self) -> np.ndarray:
        """The positions of the mistakes, the most confident first."""
        wrong = np.flatnonzero(self.scored & ~self.right)
        return wrong[np.argsort(-self.confidence[wrong], kind="stable")]

    def about(self, at: int, paths: Sequence[str]) -> dict[str, Any]:
        """One image and its answer. Only a mistake has its `label`."""
        return {
            "row": int(self.rows[at]),
            "path": paths[self.rows[at]],
            "label": self.name(self.labels[at]) if self.scored[at] and not self.right[at] else None,
            "predicted": self.name(self.predicted[at]),
            "probability": float(self.confidence[at]),
        }

    def details(self, paths: Sequence[str], most: int | None = None) -> dict[str, Any]:
        """Where it fails."""
        mistakes = [self.about(at, paths) for at in self.mistakes()[:most]]
        return {"per_class": self.per_class(), "confusion": self.confusion(), "mistakes": mistakes}

    def __add__(self, other: "Predictions") -> "Predictions":
        arrays = ("labels", "predicted", "confidence", "groups", "rows")
        joined = (np.concatenate([getattr(self, name), getattr(other, name)]) for name in arrays)
        return Predictions(self.names, self.head_size, *joined)
