"""A linear probe: the head on a frozen backbone's pooled features, fitted in closed form."""

import dataclasses
import warnings
from typing import Self

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from components.adaptation.distillation import sharpened
from components.data.store import NO_LABEL, Subset
from components.features.features import Features
from components.training.problem import RetrainProblem
from models.layers import NORM_EPSILON

_MOST_IMAGES, _FEWEST_A_CLASS = 4000, 10  # of each domain
_DECAY = 0.1
_ITERATIONS = 60
_CHUNK = 256


@dataclasses.dataclass(frozen=True)
class Probe:
    features: Features
    mean: np.ndarray
    deviation: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(cls, problem: RetrainProblem, features: Features) -> Self:
        """The source, the target's labels and the teacher's each weigh the same, however many they are."""
        most = max(_MOST_IMAGES, _FEWEST_A_CLASS * len(problem.classes))
        source, target = (each and each.evenly(most) for each in (problem.source, problem.target))
        groups = [(each, np.ones(len(each))) for each in (source, target and target.labeled) if each]
        if target and problem.way.needs_teacher and (rest := target[target.labels == NO_LABEL]):
            soft = sharpened(problem, rest)
            groups.append((dataclasses.replace(rest, labels=soft.argmax(1)), soft.max(1)))
        x = np.concatenate([_read(features, each) for each, _ in groups])
        labels = np.concatenate([each.labels for each, _ in groups])
        weights = np.concatenate([own / (own.sum() or 1) / len(groups) for _, own in groups])
        mean, deviation = x.mean(0), np.sqrt(x.var(0) + NORM_EPSILON)
        kernel, bias = np.zeros((x.shape[1], len(problem.classes))), np.full(len(problem.classes), -20.0)
        if len(seen := np.unique(labels)) > 1:
            # On one thread, so that the result does not depend on their count.
            with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                found = LogisticRegression(C=1 / _DECAY, max_iter=_ITERATIONS).fit((x - mean) / deviation, labels, weights)
            sides = np.array([-0.5, 0.5]) if len(seen) == 2 else 1  # two classes share one row
            kernel[:, seen], bias[seen] = found.coef_.T * sides, found.intercept_ * sides
        return cls(features, mean, deviation, kernel.astype(np.float32), bias.astype(np.float32))

    @property
    def weights(self) -> dict[str, np.ndarray]:
        """For a model's head, whose batch norm does the standardizing."""
        return {"head.dense_0.kernel": self.kernel, "head.dense_0.bias": self.bias}

    def probabilities(self, subset: Subset) -> np.ndarray:
        with threadpool_limits(1):
            return softmax((_read(self.features, subset) - self.mean) / self.deviation @ self.kernel + self.bias, 1)


def _read(features: Features, subset: Subset) -> np.ndarray:
    parts = [features.take(subset[start : start + _CHUNK]) for start in range(0, len(subset), _CHUNK)]
    return np.concatenate(parts, dtype=np.float32).reshape(len(subset), -1)
