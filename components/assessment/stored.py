"""Reads the answers that evaluate stored in `predictions/`, as logits before the temperature.

`<domain>_<split>.npy` follows the split's rows; of the target's training images it has only the first.
`views.npy` is [images, views, classes], for augmented views of the first held-out images of the target.
"""

import dataclasses
from pathlib import Path

import numpy as np

from components.assessment import calibration
from components.assessment.metrics import Predictions
from components.data.store import Dataset, Subset

FOLDER = "predictions"
_CHUNK = 256


@dataclasses.dataclass(frozen=True)
class Stored:
    stage: Path  # evaluate's folder
    data: Dataset
    head: tuple[str, ...]
    temperature: float = 1.0

    @property
    def names(self) -> tuple[str, ...]:
        """The model's classes, then those that only the data has."""
        return tuple(dict.fromkeys(self.head + self.data.classes))

    @property
    def held_out(self) -> str:
        """The target's split that may shape the export: validation, unless that is empty."""
        return "validation" if self.data.subset("target", "validation") else "train"

    def path(self, *name: str) -> Path:
        return self.stage / FOLDER / f"{'_'.join(name)}.npy"

    def logits(self, *name: str) -> np.ndarray:
        path = self.path(*name)
        return np.load(path, "r") if path.exists() else np.zeros((0, len(self.head)), np.float32)

    def usable(self, domain: str, split: str) -> Predictions:
        """With the labels that the run may use."""
        return self._predictions(self.data.subset(domain, split), split)

    def scored(self, domain: str, split: str) -> Predictions:
        """With the hidden labels too. For scores and pictures only."""
        return self._predictions(self.data.scoring_subset(domain, split), split)

    def _predictions(self, subset: Subset, split: str) -> Predictions:
        logits = self.logits(subset.domain, split)
        predicted, confidence = np.empty(len(logits), np.int64), np.empty(len(logits))
        for start in range(0, len(logits), _CHUNK):
            rows = slice(start, start + _CHUNK)
            predicted[rows] = logits[rows].argmax(1)
            confidence[rows] = calibration.confidence(logits[rows], self.temperature)
        labels = subset[: len(logits)].relabeled(self.data.classes, self.names).labels
        return Predictions(self.names, len(self.head), labels, predicted, confidence)
