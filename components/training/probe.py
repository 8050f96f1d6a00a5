"""A linear probe: the head on a frozen backbone's pooled features, fitted by logistic regression."""

import dataclasses
import warnings
from typing import Protocol, Self

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from components.core.chunks import chunks
from components.data.store import NO_LABEL, Subset
from components.features.views import Views
from components.training.objectives.distillation import sharpened
from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem
from models.layers.vocabulary import NORM_EPSILON

_MOST_IMAGES, _FEWEST_A_CLASS = 4000, 10  # of each domain
_ENOUGH_ROWS = 6000
_ITERATIONS = 60
_RUNNER_UP = 0.2  # of the likeliest class's probability, from which an image counts for another class too
_CHUNK = 64


class Pooled(Protocol):
    def take(self, batch: Subset, views: Views | None, numbers: np.ndarray) -> np.ndarray: ...


@dataclasses.dataclass(frozen=True)
class Probe:
    features: Pooled
    mean: np.ndarray
    deviation: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(
        cls,
        problem: RetrainProblem,
        features: Pooled,
        options: RetrainOptions,
        views: Views | None = None,
        count: int = 1,
    ) -> Self:
        """The source, the target's labels and the teacher's each weigh the same, however many they are.

        Where the images are few, it also learns from up to `count` of their `views`.
        """
        most = max(_MOST_IMAGES, _FEWEST_A_CLASS * len(problem.classes))
        source, target = (each and each.evenly(most) for each in (problem.source, problem.target))
        groups: list[tuple[Subset, np.ndarray]] = []

        def add(subset: Subset, weights: np.ndarray, total: float = 1) -> None:
            groups.append((subset, total * weights / (weights.sum() or 1)))

        if source:
            add(source, np.bincount(source.labels)[source.labels] ** -options.balance)
        if target and target.labeled:
            add(target.labeled, np.ones(len(target.labeled)))
        if target and problem.method.needs_teacher and (rest := target[target.labels == NO_LABEL]):
            soft = sharpened(problem, rest)
            rows, classes = np.nonzero(soft >= _RUNNER_UP * soft.max(1, keepdims=True) + 1e-9)
            add(
                dataclasses.replace(rest[rows], labels=classes),
                soft[rows, classes],
                options.adaptation_strength,
            )
        # As in batch norm: a joint problem has statistics of both domains, and any other each domain's own.
        parts = [source, target] if problem.joint else [problem.train[:most]]
        mean, deviation = _moments([_read(features, each) for each in parts if each])

        count = int(np.clip(_ENOUGH_ROWS // sum(len(each) for each, _ in groups), 1, count))

        def standardized(subset: Subset) -> np.ndarray:
            x = [_read(features, subset, views, number) for number in range(count)]
            own = problem.joint or subset.domain == problem.domain
            center, scale = (mean, deviation) if own else _moments(x[:1])
            return (np.concatenate(x) - center) / scale

        x = np.concatenate([standardized(each) for each, _ in groups])
        labels = np.concatenate([np.tile(each.labels, count) for each, _ in groups])
        weights = np.concatenate([np.tile(own, count) for _, own in groups])
        kernel = np.zeros((x.shape[1], len(problem.classes)))
        bias = np.full(len(problem.classes), -20.0)
        if len(seen := np.unique(labels)) > 1:
            found = LogisticRegression(C=1 / options.probe_decay, max_iter=_ITERATIONS)
            # On one thread, so that the result does not depend on their count.
            with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                found.fit(x, labels, weights / weights.sum())
            sides = np.array([-0.5, 0.5]) if len(seen) == 2 else 1  # two classes share one row
            kernel[:, seen], bias[seen] = found.coef_.T * sides, found.intercept_ * sides
        return cls(features, mean, deviation, kernel.astype(np.float32), bias.astype(np.float32))

    @property
    def weights(self) -> dict[str, np.ndarray]:
        """For a model's head, whose batch norm does the standardizing."""
        return {"head.dense_0.kernel": self.kernel, "head.dense_0.bias": self.bias}

    def probabilities(self, subset: Subset) -> np.ndarray:
        with threadpool_limits(1):
            return softmax(
                (_read(self.features, subset) - self.mean) / self.deviation @ self.kernel + self.bias, 1
            )


def _moments(parts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the deviation, with the same weight for each part."""
    mean = np.mean([x.mean(0) for x in parts], 0)
    return mean, np.sqrt(np.mean([((x - mean) ** 2).mean(0) for x in parts], 0) + NORM_EPSILON)


def _read(features: Pooled, subset: Subset, views: Views | None = None, number: int = 0) -> np.ndarray:
    parts = [features.take(each, views, np.full(len(each), number)) for each in chunks(subset, _CHUNK)]
    return np.concatenate(parts, dtype=np.float32).reshape(len(subset), -1)
