"""Soft labels for the target, from a committee's embeddings. NumPy only.

A bounded sample of the target's training images, the anchors, is labeled together. Every other image takes
its label from its nearest anchors, so time is linear in the images, and held-out images affect no other.
"""

import copy
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from components.core.files import write_rows
from components.data.store import NO_LABEL, Dataset, Subset
from components.data.teacher import TEXTS, Teacher, embedded
from components.features.committee import labeled_first
from components.features.correction import Correction, Opinions
from components.features.voting import CLOSER, Names, Rows, Vote, shifts

MOST_ANCHORS, MOST_REFERENCES = 5000, 5000
_NEIGHBORS, _LINK_POWER = 10, 3
_SPREAD, _ROUNDS = 0.6, 10
_RIDGE = 0.5
_SHARPNESS, _CLEAN, _CLEANER = 10, 0.1, 0.7  # of cosines to clusters; shares of links that join two classes
_CHUNK, _FOLDS = 500, 5


@dataclasses.dataclass(frozen=True)
class Task:
    """What a committee has to go by. The subsets are training images; the source's all have labels.

    Attributes:
        embeddings: by network and domain. A row that a network has not seen is not a number.
        weights: the members, by network.
        sources: which of several each row of the source is from.
    """

    source: Subset
    target: Subset
    classes: int
    embeddings: Mapping[str, Mapping[str, np.ndarray]]
    weights: Mapping[str, float]
    names: Names | None = None
    sources: np.ndarray | None = None

    @classmethod
    def of(cls, data: Dataset, teacher: Teacher, withheld: Sequence[int] | np.ndarray = ()) -> Self:
        """As if the target's `withheld` rows had no label."""
        classes = tuple(teacher.summary["classes"])
        weights = {key: member.weight for key, member in teacher.members.items()}
        source, target = (train.relabeled(data.classes, classes) for train in training_images(data))
        labels = np.where(np.isin(target.rows, withheld), NO_LABEL, target.labels)
        reader = teacher.summary.get("reader")
        return cls(
            source,
            dataclasses.replace(target, labels=labels),
            len(classes),
            {key: teacher.embeddings(key) for key in weights},
            weights,
            Names(reader, normalize(np.load(teacher.folder / TEXTS))) if reader else None,
            data.sources(),
        )

    def alone(self, key: str) -> Self:
        return dataclasses.replace(self, weights={key: 1})

    def relabeled(self, old: tuple[str, ...], new: tuple[str, ...]) -> Self:
        """For other classes. One that is new has no name to go by."""
        names = self.names
        if names:
            places = {name: at for at, name in enumerate(old)}
            texts = np.vstack([names.texts, names.texts.mean(0)])[[places.get(name, -1) for name in new]]
            names = Names(names.key, texts)
        source, target = self.source.relabeled(old, new).labeled, self.target.relabeled(old, new)
        return dataclasses.replace(self, source=source, target=target, classes=len(new), names=names)

    def rows(self, domain: str, rows: np.ndarray | slice) -> Rows:
        return {key: _unit(self.embeddings[key][domain][rows]) for key in self.weights}

    def seen_by(self, keys: Iterable[str], subset: Subset) -> Subset:
        return subset[np.all([embedded(self.embeddings[key][subset.domain])[subset.rows] for key in keys], 0)]

    def vote(self, target: Rows, labeled: Subset) -> Vote:
        """For a target with such embeddings. The members learn the source or, without one, `labeled`."""
        references, labeled = {}, self.source or labeled
        for key in self.weights:
            own = self.seen_by([key], labeled).evenly(max(MOST_REFERENCES, _NEIGHBORS * self.classes))
            x = _unit(self.embeddings[key][own.domain][own.rows])
            if self.sources is not None and own.domain == "source":
                x = x - shifts(x, own.labels, self.sources[own.rows])
            references[key] = x, own.labels
        unseen = ~np.isin(np.arange(self.classes), np.concatenate([labeled.labels, self.target.labels]))
        return Vote.fit(references, target, self.weights, unseen, self.names)


def training_images(data: Dataset) -> tuple[Subset, Subset]:
    source, target = data.subset("source", "train").labeled, data.subset("target", "train")
    own_classes = data.classes_differ and len(np.unique(target.labeled.labels)) > 1
    return source[:0] if own_classes else source, target


class Labeling:
    """The anchors' labels `z`, and what extends them to other images."""

    def __init__(self, task: Task, closer: float = CLOSER) -> None:
        self._task, self._closer = task, closer
        self.anchors = labeled_first(task.seen_by(task.embeddings, task.target), MOST_ANCHORS)
        self._x = task.rows("target", self.anchors.rows)
        self._whole = [key for key in task.weights if embedded(task.embeddings[key]["target"]).all()]
        self._centers = {key: x.mean(0) for key, x in self._x.items()}
        self._placed, self.joined = self._joined(self._x, self._whole), self._joined(self._x)
        # In a small target, ten neighbors would outvote a whole class.
        self._neighbors = int(np.clip(len(self.anchors) // (3 * task.classes), 2, _NEIGHBORS))
        links = _links(self._placed, self._placed, self._neighbors, skip_self=True)
        self._graph = normalize(links + links.T, "l1")
        self._take_vote()
        self._take_labels()

    def given(self, labels: np.ndarray) -> Self:
        """With other labels for the anchors, at a small part of the first cost."""
        other = copy.copy(self)
        other.anchors = dataclasses.replace(self.anchors, labels=labels)
        if not self._task.source and other.anchors.labeled:
            other._take_vote()
        other._take_labels()
        return other

    def cross_validated(self) -> np.ndarray:
        """The probabilities of the labeled anchors, each without its own label."""
        labels, z = self.anchors.labels, self.z.copy()
        order = np.argsort(labels, kind="stable")[np.sum(labels == NO_LABEL) :]
        for fold in (order[at::_FOLDS] for at in range(min(_FOLDS, len(order)))):
            z[fold] = self.given(np.where(np.isin(np.arange(len(z)), fold), NO_LABEL, labels)).z[fold]
        return z[labels != NO_LABEL]

    def everything(self) -> Iterator[np.ndarray]:
        """Class probabilities for all images of the target, some rows at a time."""
        task = self._task
        anchor_of, labels = np.full((2, len(task.target.images)), NO_LABEL)
        anchor_of[self.anchors.rows] = np.arange(len(self.anchors))
        labels[task.target.rows] = task.target.labels
        for rows, others in zip(
            _chunks(np.arange(len(labels))), self._of(np.arange(len(labels))), strict=True
        ):
            guess = np.where(anchor_of[rows, None] >= 0, self.z[anchor_of[rows]], others)
            given = labels[rows, None] == np.arange(task.classes)
            yield normalize(np.where(given.any(1, keepdims=True), given, guess), "l1").astype(np.float32)

    def of(self, rows: np.ndarray) -> np.ndarray:
        """Class probabilities for images that are no anchors."""
        return np.concatenate([self.z[:0], *self._of(rows)])

    def _of(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        # For an image that a costly network has not seen, the others imitate the whole committee.
        partial = len(rows) and len(self._whole) < len(self._task.weights)
        imitated = _regression(self._placed, self.z) if partial else None
        for x in (self._task.rows("target", each) for each in _chunks(rows)):
            placed, opinions = np.nan_to_num(self._joined(x, self._whole)), self._opinions(x)
            own = self._correction(opinions) if self._correction else opinions.vote
            own = _positive(np.where(np.isnan(own), imitated(placed), own) if imitated else own)
            near = normalize(_links(placed, self._placed, self._neighbors), "l1") @ self.z
            yield _SPREAD * near + (1 - _SPREAD) * own

    def _take_vote(self) -> None:
        """The target's class prior is estimated along with the answers."""
        task, labeled = self._task, self.anchors.labeled
        self._vote, answers = task.vote(self._x, labeled), (task.source or labeled).labels
        logits = self._vote.logits(self._x)
        for _ in range(_ROUNDS):
            self._shares = np.bincount(answers, minlength=task.classes) / len(answers)
            answers = self._spread(self._vote.probabilities(logits, self._shares, self._closer)).argmax(1)
        self._clusters: np.ndarray | None = None
        self._own = self._opinions(self._x)
        # A member on its own, and another `closer`, are evidence for the verdict, and stay as they are.
        whole = len(task.weights) == len(task.embeddings) and self._closer == CLOSER
        if whole and task.source and task.classes > 2 and (clusters := self._found_clusters()) is not None:
            self._clusters = clusters
            self._own = self._opinions(self._x)

    def _found_clusters(self) -> np.ndarray | None:
        """The classes' centers in the target, if answers that lean on them part its graph far more cleanly.

        That mends a class whose looks have changed. Where classes form no clusters, it would lead astray;
        and two classes can always be parted cleanly, by anything.
        """
        one_hot, vote = np.eye(self._task.classes), self._own.vote
        first = answers = one_hot[self._spread(vote).argmax(1)]
        for _ in range(_ROUNDS):
            clusters = normalize(answers.T @ self.joined)
            answers = one_hot[self._spread(_leaning(vote, self.joined, clusters)).argmax(1)]
        before, after = (((self._graph @ each) * (1 - each)).sum(1).mean() for each in (first, answers))
        return clusters if after < min(_CLEAN, _CLEANER * before) else None

    def _take_labels(self) -> None:
        known = np.flatnonzero(self.anchors.labels != NO_LABEL)
        self._correction = (
            Correction.fit(self._own[known], self.anchors.labels[known]) if len(known) else None
        )
        self.z = self._spread(self._correction(self._own) if self._correction else self._own.vote, known)

    def _opinions(self, x: Rows) -> Opinions:
        way = self._shares, self._closer
        vote = self._vote.probabilities(self._vote.logits(x), *way)
        joined = self.joined if x is self._x else self._joined(x)
        vote = vote if self._clusters is None else _leaning(vote, joined, self._clusters)
        return Opinions(vote, self._vote.each(x, *way), joined)

    def _spread(self, own: np.ndarray, known: Sequence[int] | np.ndarray = ()) -> np.ndarray:
        """Label propagation, with the labels of the `known` anchors held fixed."""
        known, z = np.asarray(known, int), (own := _positive(own))
        own[known] = seeds = np.eye(self._task.classes)[self.anchors.labels[known]]
        for _ in range(_ROUNDS):
            z = _SPREAD * (self._graph @ z) + (1 - _SPREAD) * own
            z[known] = seeds
        return z

    def _joined(self, x: Rows, keys: Sequence[str] = ()) -> np.ndarray:
        parts = [_unit(x[key] - self._centers[key]) for key in keys or x]
        return np.hstack(parts) / len(parts) ** 0.5


def write(path: Path, data: Dataset, teacher: Teacher, withheld: Sequence[int] | np.ndarray = ()) -> None:
    """The soft labels of the whole target, as if its `withheld` rows had no label."""
    with threadpool_limits(1):  # so that the labels do not depend on the thread count
        labeling = Labeling(Task.of(data, teacher, withheld))
        write_rows(path, len(data.everything("target")), labeling.everything())


def _regression(x: np.ndarray, y: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    kernel = Ridge(_RIDGE, fit_intercept=False).fit(np.pad(x, [(0, 0), (0, 1)], constant_values=1), y).coef_
    return lambda others: others @ kernel[:, :-1].T + kernel[:, -1]


def _leaning(vote: np.ndarray, x: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    return softmax(np.log(vote + 1e-4) + _SHARPNESS * x @ clusters.T, 1)


def _chunks(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK))


def _positive(scores: np.ndarray) -> np.ndarray:
    return normalize(scores.clip(1e-9), "l1")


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


def _unit(embeddings: np.ndarray) -> np.ndarray:
    x = np.asarray(embeddings, np.float32)
    return x / (np.linalg.norm(x, axis=1, keepdims=True) + 1e-12)
