"""What a trial is judged by. Higher is better, and only validation images are used."""

import dataclasses

import numpy as np
from scipy.special import entr

from components.data.store import NO_LABEL, Subset
from components.training.problem import RetrainProblem

ACCURACY = "validation accuracy"
AGREEMENT = "agreement with the teacher"
INFORMATION = "mutual information"
ENOUGH_LABELS = 50
_MOST_IMAGES = 5000


def choose(validation: Subset, problem: RetrainProblem | None = None) -> tuple[str, Subset]:
    """The score that the labels and the problem's teacher allow, and the images that it is taken on."""
    if len(validation.labeled) >= ENOUGH_LABELS:
        return ACCURACY, validation.labeled[:_MOST_IMAGES]
    if problem and problem.teacher and problem.domain == "target":
        return AGREEMENT, with_teachers_answers(validation[:_MOST_IMAGES], problem)
    return INFORMATION, validation[:_MOST_IMAGES]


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
