"""Judges trials on the target: by its labels, else the teacher's, else by the candidates' ensemble.

No trial learns from an image that judges it, not even through the teacher. Test images take no part.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import softmax

from components.core.records import Judged
from components.data.store import NO_LABEL, Dataset, Subset
from components.labeling import labeling
from components.labeling.task import Task
from components.quality.calibration import fitted_to_labels
from components.training.problem import RetrainProblem

LABELS, TEACHER, ENSEMBLE = "accuracy", "agreement with the teacher", "agreement with the ensemble"
# Labels, from which they judge alone. Beside teachers, fewer do more good by teaching.
_ENOUGH_LABELS, _PLENTY = 50, 200
_MOST_JUDGED, _JUDGED_SHARE = 400, 0.3  # of the training images


@dataclasses.dataclass(frozen=True)
class Marks:
    """One candidate's means over the judged images."""

    score: float
    loss: float  # Brier's, after calibration. It tells near misses from far ones, and so is less noisy


@dataclasses.dataclass(frozen=True)
class Judge:
    name: str
    problem: RetrainProblem  # what a trial learns from
    images: Subset
    truth: np.ndarray  # NO_LABEL where the ensemble decides

    @classmethod
    def make(cls, problem: RetrainProblem, data: Dataset, scratch: Path) -> Self:
        domain = data.served_domain(problem.classes)
        train, validation = (
            data.subset(domain, split).relabeled(data.classes, problem.classes)
            for split in ("train", "validation")
        )
        groups = data.groups(domain)
        # So that its first images are whole groups.
        train = train[np.argsort(groups[train.rows], kind="stable")]
        labels = len(train.labeled) + len(validation.labeled)
        if labels < min(len(train), _PLENTY if problem.teacher else _ENOUGH_LABELS) and domain == "target":
            name = TEACHER if problem.teacher else ENSEMBLE
            images = _held_out(validation, train[train.labels == NO_LABEL]) or _held_out(validation, train)
        else:
            name, images = LABELS, _held_out(validation.labeled, train.labeled)
        truth, rest = images.labels, without(problem, images, data, scratch / "labels/judged.npy")
        if not images:  # too few to spare any
            images, truth = train, train.labels
        if problem.teacher and domain == "target":
            answers = problem.teacher.soft_labels(images.rows, problem.classes).argmax(1)
            truth = np.where(truth == NO_LABEL, answers, truth)
        return cls(name, rest, images, truth)

    def __getitem__(self, index: slice | np.ndarray) -> Self:
        return dataclasses.replace(self, images=self.images[index], truth=self.truth[index])

    @property
    def summary(self) -> Judged:
        # Teachers are as good a judge as they agree with each other, when each works alone.
        teacher = self.problem.teacher if self.name == TEACHER else None
        trust = (teacher and teacher.summary.agreement) or 1.0
        commonest = int(np.bincount(self.truth[self.truth >= 0], minlength=1).max())
        return Judged(self.name, len(self.images), trust, self.labels, telling=len(self.truth) - commonest)

    @property
    def labels(self) -> dict[str, int]:
        """How many of each domain the trials and the judge read."""
        read, domain = self.problem.labels, self.images.domain
        return read | {domain: read[domain] + len(self.images.labeled)}

    def marks(self, answers: Sequence[np.ndarray]) -> list[Marks]:
        """Of all candidates' probabilities for the judged images."""
        truth = np.where(self.truth == NO_LABEL, np.mean(answers, 0).argmax(1), self.truth)
        found = []
        for logits in (np.log(each + 1e-12) for each in answers):
            errors = softmax(logits / fitted_to_labels(logits, truth), 1) - np.eye(logits.shape[1])[truth]
            found.append(Marks(float(np.mean(logits.argmax(1) == truth)), float((errors**2).sum(1).mean())))
        return found


def _held_out(validation: Subset, spare: Subset) -> Subset:
    return (validation + spare[: int(_JUDGED_SHARE * len(spare))])[:_MOST_JUDGED]


def without(problem: RetrainProblem, judged: Subset, data: Dataset, file: Path) -> RetrainProblem:
    """Not even the teacher's labels, which it writes to `file`, know those of the `judged` images."""

    def rest(subset: Subset) -> Subset:
        return subset[~np.isin(subset.rows, judged.rows)] if subset.domain == judged.domain else subset

    teacher = problem.teacher
    withheld = np.intersect1d(judged.labeled.rows, data.subset(judged.domain, "train").rows)
    if teacher and judged.domain == "target" and len(withheld):
        file.parent.mkdir(parents=True, exist_ok=True)
        labeling.write(file, Task.of(data, teacher, withheld))
        teacher = dataclasses.replace(teacher, labels=file)
    source, target = (each and (rest(each) or None) for each in (problem.source, problem.target))
    return dataclasses.replace(
        problem, source=source, target=target, train=rest(problem.train), teacher=teacher
    )
