"""What a committee has to go by, and its vote on the target."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Self

import numpy as np
from sklearn.preprocessing import normalize

from components.data.store import NO_LABEL, Dataset, Subset
from components.data.teacher import TEXTS, Teacher, embedded
from components.labeling.voting import Names, Rows, Vote, shifts, unit

_MOST_REFERENCES, _FEWEST_A_CLASS = 5000, 10


@dataclasses.dataclass(frozen=True)
class Task:
    """The subsets are training images. The source's all have labels, and the target's may be `NO_CLASS`.

    Attributes:
        embeddings: by network and domain. A row that a network has not seen is not a number.
        weights: the members, by network.
        sources: which of several each row of the source is from.
        outsider: the probabilities that the user's own model gives rows of the target, if there is one.
    """

    source: Subset
    target: Subset
    classes: int
    embeddings: Mapping[str, Mapping[str, np.ndarray]]
    weights: Mapping[str, float]
    names: Names | None = None
    sources: np.ndarray | None = None
    outsider: Callable[[np.ndarray], np.ndarray | None] | None = None

    @classmethod
    def of(cls, data: Dataset, teacher: Teacher, withheld: Sequence[int] | np.ndarray = ()) -> Self:
        """As if the target's `withheld` rows had no label."""
        classes = tuple(teacher.summary.classes)
        weights = {key: member.weight for key, member in teacher.members.items()}
        source, target = training_images(data)[0], taught(data, classes)
        labels = np.where(np.isin(target.rows, withheld), NO_LABEL, target.labels)
        reader = teacher.summary.reader
        return cls(
            source.relabeled(data.classes, classes),
            dataclasses.replace(target, labels=labels),
            len(classes),
            {key: teacher.embeddings(key) for key in weights},
            weights,
            Names(reader, normalize(np.load(teacher.folder / TEXTS))) if reader else None,
            data.sources(),
            functools.partial(data.baseline_votes, classes),
        )

    def alone(self, key: str) -> Self:
        return dataclasses.replace(self, weights={key: 1})

    def rows(self, domain: str, rows: np.ndarray | slice) -> Rows:
        return {key: unit(self.embeddings[key][domain][rows]) for key in self.weights}

    def seen_by(self, keys: Iterable[str], subset: Subset) -> Subset:
        return subset[np.all([embedded(self.embeddings[key][subset.domain])[subset.rows] for key in keys], 0)]

    @property
    def references(self) -> Subset:
        """What the members learn: the source or, without one, the target's labels."""
        return self.source or self.target[self.target.labels >= 0]

    def vote(self, target: Rows, closer: float) -> Vote:
        """For a target with such embeddings."""
        references = {}
        for key in self.weights:
            own = self.seen_by([key], self.references).evenly(
                max(_MOST_REFERENCES, _FEWEST_A_CLASS * self.classes)
            )
            x = unit(self.embeddings[key][own.domain][own.rows])
            if self.sources is not None and own.domain == "source":
                x = x - shifts(x, own.labels, self.sources[own.rows])
            references[key] = x, own.labels
        unseen = ~np.isin(np.arange(self.classes), np.concatenate([self.source.labels, self.target.labels]))
        return Vote(references, target, self.weights, unseen, self.names, closer)

    def source_accuracy(self, held_out: Subset) -> float:
        """Of the members' vote, on labeled images of the source that none has learned."""
        x = self.rows("source", held_out.rows)
        vote, shares = self.vote(x, closer=1), np.bincount(held_out.labels, minlength=self.classes)
        answers = vote.probabilities(vote.logits(x), shares / len(held_out)).argmax(1)
        return float(np.mean(answers == held_out.labels))


def taught(data: Dataset, classes: tuple[str, ...]) -> Subset:
    """The target's training images, with those that are labeled "none of these"."""
    images = data.subset("target", "train") + data.everything("target")[data.no_class("target", "train")]
    return dataclasses.replace(images, labels=data.labels("target", classes)[images.rows])


def training_images(data: Dataset) -> tuple[Subset, Subset]:
    source, target = data.subset("source", "train").labeled, data.subset("target", "train")
    own_classes = data.classes_differ and len(np.unique(target.labeled.labels)) > 1
    return source[:0] if own_classes else source, target
