"""Reads the answers that evaluate stored in `predictions/`, as logits before the temperature.

`<domain>_<split>.npy` follows the split's rows; of the target's training images it has only the first.
`<domain>_<split>_strange.npy` tells which of them get no class. `examples.npz` has labeled images' features.
"""

import dataclasses
from pathlib import Path

import numpy as np
from scipy.special import softmax

from components.core.records import Metrics
from components.data.store import NO_CLASS, Dataset, Subset
from components.quality.metrics import Predictions
from export import decision
from export.signature import NONE

FOLDER, EXAMPLES = "predictions", "examples.npz"
_CHUNK = 256


@dataclasses.dataclass(frozen=True)
class Stored:
    stage: Path  # evaluate's folder
    data: Dataset
    head: tuple[str, ...]
    temperature: float = 1.0
    weights: np.ndarray | None = None  # of the decision; without them, every image gets its likeliest class

    @classmethod
    def of(cls, stage: Path, data: Dataset) -> "Stored":
        """A finished stage's, with its decision."""
        metrics = Metrics.read(stage)
        head, temperature = tuple(metrics.classes), metrics.calibration.temperature
        return cls(stage, data, head, temperature, decision.stored_in(stage, 0, len(head)).weights)

    @property
    def likeliest(self) -> "Stored":
        return dataclasses.replace(self, weights=None)

    @property
    def names(self) -> tuple[str, ...]:
        """The model's classes, then those that only the data has."""
        return tuple(dict.fromkeys(self.head + self.data.classes))

    def path(self, *name: str) -> Path:
        return self.stage / FOLDER / f"{'_'.join(name)}.npy"

    def logits(self, *name: str) -> np.ndarray:
        path = self.path(*name)
        return np.load(path, "r") if path.exists() else np.zeros((0, len(self.head)), np.float32)

    def rejected(self, domain: str, split: str) -> np.ndarray:
        path = self.path(domain, split, "strange")
        return np.load(path) if path.exists() else np.zeros(len(self.logits(domain, split)), bool)

    def usable(self, domain: str, split: str) -> Predictions:
        """With the labels that the run may use."""
        return self._predictions(self.data.subset(domain, split), split)

    def scored(self, domain: str, split: str) -> Predictions:
        """With the hidden labels too. For scores and pictures only."""
        return self._predictions(self.data.scoring_subset(domain, split), split)

    def _predictions(self, subset: Subset, split: str) -> Predictions:
        logits = self.logits(subset.domain, split)
        subset = subset[: len(logits)]
        predicted, confidence = np.empty(len(logits), np.int64), np.empty(len(logits))
        for start in range(0, len(logits), _CHUNK):
            rows = slice(start, start + _CHUNK)
            found = softmax(logits[rows].astype(float) / self.temperature, 1)
            predicted[rows] = (found if self.weights is None else found * self.weights).argmax(1)
            confidence[rows] = found[np.arange(len(found)), predicted[rows]]
        if self.weights is not None:
            predicted[self.rejected(subset.domain, split)] = NONE
        labels = subset.relabeled(self.data.classes, self.names).labels
        labels[self.data.no_class(subset.domain)[subset.rows]] = NO_CLASS
        groups = self.data.groups(subset.domain)[subset.rows]
        return Predictions(self.names, len(self.head), labels, predicted, confidence, groups, subset.rows)
