"""What a trial is judged by. Higher is better, and only validation images are used."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy.special import entr

from components.data.store import NO_LABEL, Dataset, Subset
from components.training.problem import RetrainProblem

ACCURACY = "validation accuracy"
AGREEMENT = "agreement with the teacher"
INFORMATION = "mutual information"
ENOUGH_LABELS = 50
_MOST_IMAGES = 5000
_LEAST_INFORMATION_LEAD = 0.15


def choose(validation: Subset, problem: RetrainProblem | None = None) -> tuple[str, Subset]:
    """The score that the labels and the problem's teacher allow, and the images that it is taken on."""
    if len(validation.labeled) >= ENOUGH_LABELS:
        return ACCURACY, validation.labeled[:_MOST_IMAGES]
    if problem and problem.teacher and problem.domain == "target":
        return AGREEMENT, with_teachers_answers(validation[:_MOST_IMAGES], problem)
    return INFORMATION, validation[:_MOST_IMAGES]


def for_the_target(problem: RetrainProblem, data: Dataset) -> RetrainProblem:
    """A model of the source alone still ships for the target, whose labels judge it if they can."""
    validation = data.subset("target", "validation").relabeled(data.classes, problem.classes)
    if problem.domain == "target" or len(validation.labeled) < ENOUGH_LABELS:
        return problem
    return dataclasses.replace(problem, validation=validation)


def best_trial(name: str, scores: Sequence[float | None]) -> int:
    """The best, but the first unless a label-free score leads it by far: that tells only bad from good."""
    done = {index: score for index, score in enumerate(scores) if score is not None}
    best = max(done, key=done.__getitem__)
    return 0 if name == INFORMATION and 0 in done and done[best] - done[0] < _LEAST_INFORMATION_LEAD else best


def with_teachers_answers(target: Subset, problem: RetrainProblem) -> Subset:
    """The teacher's answer stands in for each label that is missing."""
    known = target.labels != NO_LABEL
    if known.all() or not problem.teacher:
        return target
    answers = problem.teacher.soft_labels(target.rows, problem.classes).argmax(1)
    return dataclasses.replace(target, labels=np.where(known, target.labels, answers))


def score(name: str, probabilities: np.ndarray, labels: np.ndarray) -> float:
    if name == INFORMATION:
        return mutual_information(probabilities)
    return float((probabilities.argmax(-1) == labels).mean())


def mutual_information(probabilities: np.ndarray) -> float:
    """Between an image and its predicted class, from 0 to 1: high when predictions are sure and varied."""
    probabilities = probabilities.astype(np.float64)
    information = entr(probabilities.mean(0)).sum() - entr(probabilities).sum(-1).mean()
    return float(information / np.log(probabilities.shape[-1]))
