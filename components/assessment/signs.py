"""What can be seen of a model's accuracy on the target without the target's labels."""

import dataclasses
from typing import Self

import numpy as np

from components.assessment import witness
from components.assessment.stored import Stored
from components.assessment.verdict import Share
from components.data.teacher import Teacher

_MOST_IMAGES = 1000


@dataclasses.dataclass(frozen=True)
class Consensus:
    """The teachers', on training images without a label."""

    images: int
    confidence: float
    agreement: float | None = None  # of two members that each work alone; None for a lone teacher
    ambiguity: float = 0.0


@dataclasses.dataclass(frozen=True)
class Signs:
    """None is measured on test images, since the temperature follows from these.

    A model has a `teacher` and a `consensus`, or else a `witness`.
    """

    classes: int
    support: float  # the mean probability of its answers; with a teacher, that one's, over that of its own
    overlap: float  # of the answers' shares with the source's classes
    views: Share  # agreement, as are the next two
    witness: Share | None
    teacher: Share | None
    source: Share | None  # accuracy, where the model learned the source
    consensus: Consensus | None = None

    @classmethod
    def of(cls, stored: Stored, teacher: Teacher | None, learned_source: bool) -> Self:
        held_out, views = stored.usable("target", stored.held_out), stored.logits("views")
        answers, source = held_out.predicted[:_MOST_IMAGES], stored.usable("source", "validation")
        images = stored.data.subset("target", stored.held_out)[: len(answers)]
        signs = cls(
            classes=len(stored.head),
            support=float(held_out.confidence.mean()),
            overlap=_overlap(stored, "source" if learned_source else "target"),
            views=_share(views.argmax(2) == answers[: len(views), None]),
            witness=None if teacher else _share(np.equal(witness.answers(stored, images), answers)),
            teacher=None,
            source=_share(source.right[source.scored]) if learned_source and source.scored.any() else None,
        )
        if not teacher:
            return signs
        soft, found = teacher.soft_labels(images.rows, stored.head), teacher.summary.get("signs")
        return dataclasses.replace(
            signs,
            support=float(soft[np.arange(len(answers)), answers].sum() / (soft.max(1).sum() or 1)),
            teacher=_share(soft.argmax(1) == answers),
            consensus=Consensus(**found) if found else Consensus(len(soft), float(soft.max(1).mean())),
        )

    @property
    def independent(self) -> Share | None:
        found = self.consensus
        return Share(found.agreement, found.images) if found and found.agreement is not None else self.witness


def _overlap(stored: Stored, domain: str) -> float:
    """No model is right more often than this, if the target's classes come in the shares of its labels."""
    labels = stored.data.subset(domain, "train").relabeled(stored.data.classes, stored.head).labeled.labels
    answers = (stored.usable("target", "train") + stored.usable("target", "validation")).predicted
    shares = (np.bincount(each, minlength=len(stored.head)) / max(1, len(each)) for each in (labels, answers))
    return float(np.minimum(*shares).sum())


def _share(hits: np.ndarray) -> Share:
    return Share(float(hits.mean()), len(hits))
