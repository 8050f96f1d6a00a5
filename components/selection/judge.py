"""Judges trials on the target: by its labels, else the teacher's, else by the candidates' ensemble.

No trial learns from an image that judges it, not even through the teacher. Test images take no part.
"""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import softmax

from components.assessment.calibration import fitted_to_labels
from components.data import splits
from components.data.store import NO_LABEL, Dataset, Subset
from components.labeling import labeling
from components.labeling.task import Task
from components.training.problem import RetrainProblem

LABELS, TEACHER, ENSEMBLE = "accuracy", "agreement with the teacher", "agreement with the ensemble"
ENOUGH_LABELS = 50
_MOST_JUDGED, _JUDGED_SHARE = 400, 0.3  # of the training images
_PLENTY = 200  # labels; with fewer held out, those for training take turns to judge


@dataclasses.dataclass(frozen=True)
class Fold:
    """What a trial learns from, and the images that judge it."""

    problem: RetrainProblem
    images: Subset


@dataclasses.dataclass(frozen=True)
class Marks:
    """One candidate's, for each judged image."""

    right: np.ndarray
    loss: np.ndarray  # Brier's, after calibration. It tells near misses from far ones, and so is less noisy

    def behind(self, other: Self) -> tuple[float, float]:
        """By how much its loss is higher, and the standard error of that, image paired with image."""
        gaps = self.loss - other.loss
        return float(gaps.mean()), float(gaps.std() / math.sqrt(max(1, len(gaps) - 1)))


@dataclasses.dataclass(frozen=True)
class Judge:
    name: str
    folds: Sequence[Fold]
    truth: np.ndarray  # for the folds' images in turn; NO_LABEL where the ensemble decides

    @classmethod
    def make(cls, problem: RetrainProblem, data: Dataset, scratch: Path, turns: int = 1) -> Self:
        """Few labels all judge, in `turns` of cross-validation; with one turn, half of them do."""
        domain = data.served_domain(problem.classes)
        train, validation = (
            data.subset(domain, split).relabeled(data.classes, problem.classes)
            for split in ("train", "validation")
        )
        groups = data.groups(domain)
        # So that its first images are whole groups.
        train = train[np.argsort(groups[train.rows], kind="stable")]
        if len(train.labeled) + len(validation.labeled) < ENOUGH_LABELS and domain == "target":
            name = TEACHER if problem.teacher else ENSEMBLE
            parts = [
                _held_out(validation, train[train.labels == NO_LABEL])
            ]  # few labels teach more than judge
            parts = parts if parts[0] else [_held_out(validation, train)]
        else:
            name, parts = LABELS, [_held_out(validation.labeled, train.labeled)]
            if len(parts[0]) < _PLENTY:
                folds = splits.folds(train.labeled.labels, groups[train.labeled.rows], max(2, turns))
                parts = [
                    validation.labeled[turn::turns] + train.labeled[folds == turn] for turn in range(turns)
                ]
        made = [
            Fold(without(problem, x, data, scratch / f"{turns}-{at}.npy"), x)
            for at, x in enumerate(parts)
            if x
        ]
        judged = sum((fold.images for fold in made), train[:0])
        if problem.teacher and (judged.labels == NO_LABEL).any():
            answers = problem.teacher.soft_labels(judged.rows, problem.classes).argmax(1)
            return cls(name, made, np.where(judged.labels == NO_LABEL, answers, judged.labels))
        return cls(name, made, judged.labels)

    @property
    def labels(self) -> dict[str, int]:
        """How many of each domain the trials and the judge read."""
        read = dict(self.folds[0].problem.labels)
        return read | {(first := self.folds[0].images).domain: read[first.domain] + len(first.labeled)}

    def marks(self, answers: Sequence[np.ndarray]) -> list[Marks]:
        """Of all candidates' probabilities for the judged images."""
        truth = np.where(self.truth == NO_LABEL, np.mean(answers, 0).argmax(1), self.truth)
        found = []
        for logits in (np.log(each + 1e-12) for each in answers):
            errors = softmax(logits / fitted_to_labels(logits, truth), 1) - np.eye(logits.shape[1])[truth]
            found.append(Marks(logits.argmax(1) == truth, (errors**2).sum(1)))
        return found


def _held_out(validation: Subset, spare: Subset) -> Subset:
    return (validation + spare[: int(_JUDGED_SHARE * len(spare))])[:_MOST_JUDGED]


def without(problem: RetrainProblem, judged: Subset, data: Dataset, file: Path) -> RetrainProblem:
    """Not even the teacher's labels, which it writes to `file`, know those of the `judged` images."""

    def rest(subset: Subset) -> Subset:
        return subset[~np.isin(subset.rows, judged.rows)] if subset.domain == judged.domain else subset

    teacher, withheld = (
        problem.teacher,
        np.intersect1d(judged.labeled.rows, data.subset(judged.domain, "train").rows),
    )
    if teacher and judged.domain == "target" and len(withheld):
        labeling.write(file, Task.of(data, teacher, withheld))
        teacher = dataclasses.replace(teacher, labels=file)
    source, target = (each and (rest(each) or None) for each in (problem.source, problem.target))
    return dataclasses.replace(
        problem, source=source, target=target, train=rest(problem.train), teacher=teacher
    )
