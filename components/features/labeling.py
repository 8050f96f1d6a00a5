"""Soft labels for the target, from embeddings. NumPy only.

A bounded sample of the target's training images, the anchors, is labeled together. Every other image takes
its label from its nearest anchors, so time is linear in the images, and held-out images affect no other.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from components.core.files import write_rows
from components.data.store import NO_LABEL, Dataset, Subset

MOST_ANCHORS, MOST_REFERENCES = 5000, 5000
_NEIGHBORS = 10
_SHARPNESS = 20  # of the softmax over cosines
_LINK_POWER = 6
_SPREAD, _ROUNDS = 0.8, 20
_ABSENCE = 1.2  # on the most uneven target
# The linear head's say there, by the number of anchors: a small graph mends few of the neighbors' mistakes.
_LINEAR_SHARES = (60, 300), (0.7, 0.4)
_SURE = 0.9
_CHUNK = 500


@dataclasses.dataclass(frozen=True)
class _Evidence:
    """What the labeled images say of a target image, taken alone."""

    references: np.ndarray
    labels: np.ndarray
    classes: int
    centers: np.ndarray  # for each reference, the mean of its domain
    target_center: np.ndarray
    head: LogisticRegression
    linear_share: float

    def __call__(self, x: np.ndarray, evenness: float) -> np.ndarray:
        """Taking its mean off a domain removes the shift, but only as far as the class shares are alike."""
        references = normalize(self.references - evenness * self.centers)
        scores = nearest(references, self.labels, self.classes, normalize(x - evenness * self.target_center))
        share = self.linear_share * (1 - evenness)
        return (1 - share) * softmax(_SHARPNESS * scores, 1) + share * self._linear(x)

    def unless_sure(self, x: np.ndarray, guess: np.ndarray) -> np.ndarray:
        """What the source leaves in no doubt stands, or a class of a few images would be outvoted."""
        linear, near = self._linear(x), nearest(self.references, self.labels, self.classes, x)
        sure = (linear.max(1) > _SURE) & (linear.argmax(1) == near.argmax(1))
        return np.where(sure[:, None], linear, guess)

    def _linear(self, x: np.ndarray) -> np.ndarray:
        linear = np.zeros((len(x), self.classes))
        linear[:, self.head.classes_] = self.head.predict_proba(x)
        return linear


def training_images(data: Dataset) -> tuple[Subset, Subset]:
    source, target = data.subset("source", "train").labeled, data.subset("target", "train")
    own_classes = data.classes_differ and len(np.unique(target.labeled.labels)) > 1
    return source[:0] if own_classes else source, target


def write(
    path: Path,
    data: Dataset,
    embeddings: Mapping[str, np.ndarray],
    classes: Sequence[str],
    withheld: Sequence[int] | np.ndarray = (),
) -> None:
    """The soft labels of the whole target, as if its `withheld` rows had no label."""
    source, target = (
        dataclasses.replace(train.relabeled(data.classes, tuple(classes)), images=embeddings[train.domain])
        for train in training_images(data)
    )
    target = dataclasses.replace(
        target, labels=np.where(np.isin(target.rows, withheld), NO_LABEL, target.labels)
    )
    with threadpool_limits(1):  # so that the labels do not depend on the thread count
        write_rows(path, len(target.images), soft_labels(source, target, len(classes)))


def soft_labels(source: Subset, target: Subset, classes: int) -> Iterator[np.ndarray]:
    """Class probabilities for all of `target.images`, some rows at a time.

    The subsets are the training images, with embeddings for images. The source's all have labels.
    """
    anchors = target.labeled.evenly(MOST_ANCHORS // 2)
    anchors = target[np.argsort(~np.isin(target.rows, anchors.rows), kind="stable")[:MOST_ANCHORS]]
    x, known = _unit(anchors.take()), anchors.labels != NO_LABEL
    evidence, seeds = _evidence(source, target, x, classes), np.eye(classes)[anchors.labels[known]]
    placed = normalize(x - x.mean(0) / 2)
    # In a small target, ten neighbors would outvote a whole class.
    neighbors = int(np.clip(len(x) // (3 * classes), 2, _NEIGHBORS))
    links = _links(placed, placed, neighbors, skip_self=True)
    graph = normalize(links + links.T, "l1")

    def spread(evenness: float) -> np.ndarray:
        z = own = evidence(x, evenness)
        own[known] = seeds
        for _ in range(_ROUNDS):
            z = _SPREAD * (graph @ z) + (1 - _SPREAD) * own
            z[known] = seeds
        return z

    # The shares come from one first guess: to estimate them again from the result would spiral.
    evenness = float(np.minimum(_shares(spread(1)), 1 / classes).sum())
    z = spread(evenness)
    # On an uneven target, the few images that a class gets are more likely strays than members.
    prior = np.minimum(_shares(z) * classes + 0.02, 1) ** (_ABSENCE * (1 - evenness))

    anchor_of, labels = np.full((2, len(target.images)), NO_LABEL)
    anchor_of[anchors.rows], labels[target.rows] = np.arange(len(anchors)), target.labels
    for start in range(0, len(labels), _CHUNK):
        rows = slice(start, start + _CHUNK)
        chunk = _unit(target.images[rows])
        near = normalize(_links(normalize(chunk - x.mean(0) / 2), placed, neighbors), "l1") @ z
        guess = _SPREAD * near + (1 - _SPREAD) * evidence(chunk, evenness)
        guess = np.where(anchor_of[rows, None] >= 0, z[anchor_of[rows]], guess)
        guess = evidence.unless_sure(chunk, guess * prior)
        given = labels[rows, None] == np.arange(classes)
        yield normalize(np.where(given.any(1, keepdims=True), given, guess), "l1").astype(np.float32)


def nearest(references: np.ndarray, labels: np.ndarray, classes: int, x: np.ndarray) -> np.ndarray:
    """For each unit vector and class, the mean cosine of the class's nearest references."""
    scores = np.full((len(x), classes), -1.0)
    for label in np.unique(labels):
        members = references[labels == label]
        count = int(np.clip(round(len(members) / 10), 1, _NEIGHBORS))  # or a rare class could never win
        for start in range(0, len(x), _CHUNK):
            cosines = x[start : start + _CHUNK] @ members.T
            scores[start : start + _CHUNK, label] = np.partition(cosines, -count)[:, -count:].mean(1)
    return scores


def _evidence(source: Subset, target: Subset, anchors: np.ndarray, classes: int) -> _Evidence:
    parts = [each.evenly(max(MOST_REFERENCES, _NEIGHBORS * classes)) for each in (source, target.labeled)]
    references, labels = (
        np.concatenate([_unit(p.take()) for p in parts]),
        np.concatenate([p.labels for p in parts]),
    )
    target_center, rarity = anchors.mean(0), 1 / np.bincount(parts[0].labels)[parts[0].labels]
    source_center = np.average(references[: len(parts[0])], 0, rarity) if source else target_center
    centers = np.repeat([source_center, target_center], [len(part) for part in parts], axis=0)
    head = LogisticRegression(C=100, max_iter=300, class_weight="balanced").fit(references, labels)
    return _Evidence(
        references,
        labels,
        classes,
        centers,
        target_center,
        head,
        float(np.interp(len(anchors), *_LINEAR_SHARES)),
    )


def _links(x: np.ndarray, anchors: np.ndarray, neighbors: int, skip_self: bool = False) -> sparse.csr_array:
    """Each row's weights for its nearest anchors."""
    count, parts = max(1, min(neighbors, len(anchors) - skip_self)), []
    for start in range(0, len(x), _CHUNK):
        cosines = x[start : start + _CHUNK] @ anchors.T
        if skip_self:
            np.fill_diagonal(cosines[:, start:], -1)
        columns = np.argpartition(cosines, -count)[:, -count:]
        weights = np.take_along_axis(cosines, columns, 1).clip(1e-2) ** _LINK_POWER
        starts = np.arange(len(cosines) + 1) * count
        parts.append(sparse.csr_array((weights.ravel(), columns.ravel(), starts), cosines.shape))
    return sparse.vstack(parts, "csr")


def _shares(z: np.ndarray) -> np.ndarray:
    return np.bincount(z.argmax(1), minlength=z.shape[1]) / len(z)


def _unit(embeddings: np.ndarray) -> np.ndarray:
    x = np.asarray(embeddings, np.float32)
    return x / (np.linalg.norm(x, axis=1, keepdims=True) + 1e-12)
