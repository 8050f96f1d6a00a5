"""Whether a pretrained network knows the data, by cross-validation."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import cross_val_predict
from threadpoolctl import threadpool_limits

from components.data import probes
from components.data.store import Subset

MOST_IMAGES = 600
_MARGIN, _MARGIN_IMAGES = 0.02, 4  # a smaller lead could be luck
_BEYOND_DOUBT = 0.95
# A network from scratch learns little more than edges from fewer images, while the other teachers know more
# than the one that is measured. So there, edges and colors must spare a quarter of its mistakes.
_ENOUGH_FOR_SCRATCH, _FEWER_MISTAKES = 2000, 0.75


@dataclasses.dataclass(frozen=True)
class Fitness:
    """Balanced accuracies on the same folds."""

    network: float
    simple: float  # the best linear classifier on edges, colors or both
    chance: float
    images: int
    labels: int  # that the images were drawn from

    @property
    def suits(self) -> bool:
        clear = self.network < min(_BEYOND_DOUBT, self.simple - max(_MARGIN, _MARGIN_IMAGES / self.images))
        enough = self.labels >= _ENOUGH_FOR_SCRATCH or 1 - self.simple < _FEWER_MISTAKES * (1 - self.network)
        return not (clear and enough)

    def __str__(self) -> str:
        return (
            f"its features classify {self.network:.0%} of the source in cross-validation, and plain edges "
            f"and colors {self.simple:.0%}"
        )


def measure(labeled: Subset, embed: Callable[[Subset], np.ndarray]) -> Fitness | None:
    """None where the images are too few."""
    if not (sample := probes.sample(labeled, MOST_IMAGES)):
        return None
    images, embeddings = probes.thumbnails(sample), embed(sample).astype(np.float32)
    edges, colors = probes.edges(images), probes.colors(images)

    def score(strength: float, features: np.ndarray) -> float:
        answers = cross_val_predict(probes.classifier(strength), features, sample.labels, cv=probes.FOLDS)
        return balanced_accuracy_score(sample.labels, answers)

    with threadpool_limits(1):
        simple = max(score(0.1, edges), score(1, colors), score(0.1, np.hstack([edges, colors])))
        return Fitness(
            score(0.01, embeddings), simple, 1 / len(set(sample.labels)), len(sample), len(labeled)
        )


def losses(samples: Sequence[Subset], embed: Callable[[Subset], np.ndarray]) -> np.ndarray:
    """Brier's, of each image in cross-validation within its sample. Each class weighs the same."""
    found = []
    for sample in samples:
        _, labels, counts = np.unique(sample.labels, return_inverse=True, return_counts=True)
        x, head = embed(sample), probes.classifier(0.01)
        with threadpool_limits(1):
            answers = cross_val_predict(head, x, labels, cv=probes.FOLDS, method="predict_proba")
        found.append(((answers - np.eye(len(counts))[labels]) ** 2).sum(1) * (counts.mean() / counts[labels]))
    return np.concatenate(found)
