"""From a committee's embeddings to its opinions of the target, and to soft labels.

A bounded sample of the target's training images, the anchors, shapes the vote and carries the labels. So time
is linear in the images, and held-out images affect no other.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from components.core.chunks import chunks
from components.core.files import write_rows
from components.data.store import NO_LABEL, Dataset, Subset
from components.data.teacher import embedded
from components.features.committee import TUNED, labeled_first
from components.labeling.model import LabelModel, Opinions, one_hot, probabilities
from components.labeling.task import Task, taught
from components.labeling.voting import CLOSER, Rows, unit

MOST_ANCHORS = 2000
_ROUNDS, _RIDGE = 10, 0.5
_NEIGHBORS, _SMOOTHING = 10, 0.6  # and their share in an image's vote
_SHARPNESS, _CLEAN, _CLEANER = 10, 0.1, 0.7  # of cosines to clusters; shares of links that join two classes
_CHUNK = 500


class Labeling:
    """The committee's `opinions` of the `anchors`, which no label has shaped."""

    def __init__(self, task: Task, closer: float = CLOSER) -> None:
        self._task = task
        self.anchors = labeled_first(task.seen_by(task.embeddings, task.target), MOST_ANCHORS)
        self._x = x = task.rows("target", self.anchors.rows)
        self._whole = [key for key in task.weights if embedded(task.embeddings[key]["target"]).all()]
        self._centers = {key: each.mean(0) for key, each in x.items()}

        self._placed = self._joined(x, self._whole)
        self._graph = normalize((links := self._links(self._placed)) + links.T, "l1")

        # The target's class prior is estimated along with the answers.
        self._vote, answers = task.vote(x, closer), task.references.labels
        logits = self._vote.logits(x)
        for _ in range(_ROUNDS):
            self._shares = np.bincount(answers, minlength=task.classes) / len(answers)
            answers = self._smoothed(vote := self._vote.probabilities(logits, self._shares)).argmax(1)
        mends = len(task.weights) == len(task.embeddings) and task.source and task.classes > 2
        self._clusters = self._clean_clusters(vote) if mends else None
        self._settled = self._smoothed(_leaning(vote, self._joined(x), self._clusters))
        self.opinions = self._opinions(x, self.anchors.rows)

    def soft(self, model: LabelModel, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The probabilities for any rows of the target, some at a time."""
        imitation = None
        for own in chunks(rows, _CHUNK):
            x = self._task.rows("target", own)
            found = model(self._opinions({key: np.nan_to_num(each) for key, each in x.items()}, own))
            # For an image that a costly network has not seen, the others imitate the whole committee.
            if (unseen := ~np.all(list(map(embedded, x.values())), 0)).any():
                imitation = imitation or Ridge(_RIDGE).fit(
                    self._joined(self._x, self._whole), model(self.opinions)
                )
                found[unseen] = probabilities(imitation.predict(self._joined(x, self._whole)[unseen]))
            yield found

    @functools.cached_property
    def distances(self) -> np.ndarray:
        """Of each anchor from the three nearest images that the members learned."""
        task, keys = self._task, [key for key in self._x if key != TUNED]
        known = task.seen_by(task.weights, task.references).evenly(MOST_ANCHORS)
        theirs = task.rows(known.domain, known.rows)
        return 1 - np.sort(np.mean([self._x[key] @ theirs[key].T for key in keys], 0), 1)[:, -3:].mean(1)

    def _opinions(self, x: Rows, rows: np.ndarray) -> Opinions:
        vote, joined = self._vote.probabilities(self._vote.logits(x), self._shares), self._joined(x)
        near = normalize(self._links(self._joined(x, self._whole)), "l1") @ self._settled
        smoothed = 1e-4 + _SMOOTHING * near + (1 - _SMOOTHING) * _leaning(vote, joined, self._clusters)
        logs = np.log(smoothed)[:, None]
        # Smoothing flattens the committee's vote, so it counts twice, or once beside a member's own.
        voters = [logs, self._vote.each(x, self._shares)]
        if self._task.outsider and (own := self._task.outsider(rows)) is not None:
            voters.append(np.log(1e-4 + own)[:, None])  # it has no say until labels bear it out
        logits = logs + np.concatenate(voters, 1)
        return Opinions(softmax(logits, 2).astype(np.float32), joined)

    def _links(self, placed: np.ndarray) -> sparse.csr_array:
        """Each image's weights for the nearest anchors but itself."""
        # In a small target, ten neighbors would outvote a whole class.
        count = min(
            len(self._placed), int(np.clip(len(self._placed) // (3 * self._task.classes), 2, _NEIGHBORS))
        )
        cosines = placed @ self._placed.T
        cosines[cosines > 0.9999] = -1
        columns = np.argpartition(cosines, -count)[:, -count:]
        weights = np.take_along_axis(cosines, columns, 1).clip(1e-2) ** 3
        return sparse.csr_array(
            (weights.ravel(), columns.ravel(), np.arange(len(placed) + 1) * count), cosines.shape
        )

    def _smoothed(self, vote: np.ndarray) -> np.ndarray:
        found = vote
        for _ in range(_ROUNDS):
            found = _SMOOTHING * (self._graph @ found) + (1 - _SMOOTHING) * vote
        return found

    def _clean_clusters(self, vote: np.ndarray) -> np.ndarray | None:
        """The classes' centers in the target, if answers that lean on them part its graph far more cleanly.

        That mends a class whose looks have changed. Where classes form no clusters, it would lead astray;
        and two classes can always be parted cleanly, by anything.
        """
        x, each = self._joined(self._x), np.eye(self._task.classes)
        first = answers = each[self._smoothed(vote).argmax(1)]
        for _ in range(_ROUNDS):
            centers = unit(answers.T @ x)
            answers = each[self._smoothed(_leaning(vote, x, centers)).argmax(1)]
        before, after = (((self._graph @ own) * (1 - own)).sum(1).mean() for own in (first, answers))
        return centers if after < min(_CLEAN, _CLEANER * before) else None

    def _joined(self, x: Rows, keys: Sequence[str] = ()) -> np.ndarray:
        parts = [unit(x[key] - self._centers[key]) for key in keys or x]
        return np.hstack(parts) / len(parts) ** 0.5


def own_anchors(data: Dataset) -> Subset:
    """Those of a run without teachers."""
    return labeled_first(taught(data, data.classes), MOST_ANCHORS)


def write(path: Path, task: Task) -> Labeling:
    """The soft labels of the whole target. What a row lacks of 1 is for "none of these"."""
    labels = np.full(len(task.target.images), NO_LABEL)
    labels[task.target.rows] = task.target.labels

    def parts() -> Iterator[np.ndarray]:
        model = LabelModel.fit(labeling.opinions, labeling.anchors.labels)
        soft = labeling.soft(model, np.arange(len(labels)))
        for found, given in zip(soft, chunks(labels, _CHUNK), strict=True):
            found = np.where(given[:, None] == NO_LABEL, found, one_hot(given, task.classes))
            yield found[:, :-1].astype(np.float32)

    with threadpool_limits(1):  # so that the labels do not depend on the thread count
        labeling = Labeling(task)
        write_rows(path, len(labels), parts())
    return labeling


def agreement(task: Task) -> float | None:
    """How often two members give an anchor the same class, each working alone. None for a lone member."""
    if len(task.weights) < 2:
        return None
    answers = [Labeling(task.alone(key)).opinions.votes[:, 0].argmax(1) for key in task.weights]
    return float(np.mean([one == other for one, other in itertools.combinations(answers, 2)]))


def _leaning(vote: np.ndarray, x: np.ndarray, clusters: np.ndarray | None) -> np.ndarray:
    return vote if clusters is None else softmax(np.log(vote + 1e-4) + _SHARPNESS * x @ clusters.T, 1)
