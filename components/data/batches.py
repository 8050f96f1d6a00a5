"""Which images a step sees: a function of the seed and the step, so that a run resumes anywhere."""

import functools
import math

import numpy as np

from components.core.randomness import generator
from components.data.store import NO_LABEL, Subset

_MOST_REPEATS = 30


class Stream:
    """Passes over `count` items, shuffled afresh each time and joined end to end."""

    def __init__(self, count: int, seed: int, purpose: str) -> None:
        self._count = count
        self._order = functools.lru_cache(2)(lambda epoch: generator(seed, purpose, epoch).permutation(count))

    def batch(self, step: int, size: int) -> np.ndarray:
        if not size:
            return np.zeros(0, np.int64)
        first, start = divmod(step * size, self._count)
        epochs = range(first, first + math.ceil((start + size) / self._count))
        if len(epochs) == 1:
            return self._order(first)[start : start + size]
        return np.concatenate([self._order(epoch) for epoch in epochs])[start : start + size]


class Sampler:
    """Batches from a subset. Where labels are few, their images fill at least `labeled_share` of each."""

    def __init__(self, subset: Subset, seed: int, purpose: str, labeled_share: float = 0.0) -> None:
        self.subset = subset
        known = subset.labels != NO_LABEL
        self._parts = [np.flatnonzero(known), np.flatnonzero(~known)]
        self._streams = [Stream(len(part), seed, f"{purpose}/{i}") for i, part in enumerate(self._parts)]
        self._share = max(labeled_share, float(known.mean())) if known.any() else 0.0

    def batch(self, step: int, size: int) -> Subset:
        labeled = math.ceil(size * self._share)
        if self._share < 1 < size:
            labeled = min(labeled, size - 1)
        parts = zip(self._parts, self._streams, (labeled, size - labeled), strict=True)
        return self.subset[np.concatenate([part[stream.batch(step, count)] for part, stream, count in parts])]


def evened(subset: Subset, power: float) -> Subset:
    """Repeats the images of rare classes: with a `power` of 1, about until they match the largest."""
    counts = np.bincount(subset.labels)
    repeats = np.minimum((counts.max() / counts[subset.labels]) ** power, _MOST_REPEATS)
    return subset[np.repeat(np.arange(len(subset)), repeats.astype(int))]


def halves(subset: Subset, seed: int, purpose: str) -> tuple[Subset, Subset]:
    """Two disjoint halves, with each class, and the unlabeled images, divided evenly between them."""
    shuffled = generator(seed, purpose).permutation(len(subset))
    order = shuffled[np.argsort(subset.labels[shuffled], kind="stable")]
    return subset[order[0::2]], subset[order[1::2]]
