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
class Signs:
    """Measured on held-out images, and none of them test images, since the temperature follows from these."""

    classes: int
    support: float  # the mean probability of the model's answer: the teacher's, or without one its own
    overlap: float  # of the answers' shares with the source's classes
    witness: Share  # agreement, as are the next two
    views: Share
    teacher: Share | None
    source: Share | None  # accuracy, where the model learned the source

    @classmethod
    def of(cls, stored: Stored, teacher: Teacher | None, learned_source: bool) -> Self:
        held_out, views = stored.usable("target", stored.held_out), stored.logits("views")
        answers, support = held_out.predicted[:_MOST_IMAGES], held_out.confidence
        images, taught = stored.data.subset("target", stored.held_out)[: len(answers)], None
        if teacher:
            soft = teacher.soft_labels(images.rows, stored.head)
            support, taught = soft[np.arange(len(answers)), answers], _share(soft.argmax(1) == answers)
        source = stored.usable("source", "validation")
        return cls(
            classes=len(stored.head),
            support=float(support.mean()),
            overlap=_overlap(stored, "source" if learned_source else "target"),
            witness=_share(np.equal(witness.answers(stored, teacher, images), answers)),
            views=_share(views.argmax(2) == answers[: len(views), None]),
            teacher=taught,
            source=_share(source.right[source.scored]) if learned_source and source.scored.any() else None,
        )


def _overlap(stored: Stored, domain: str) -> float:
    """No model is right more often than this, if the target's classes come in the shares of its labels."""
    labels = stored.data.subset(domain, "train").relabeled(stored.data.classes, stored.head).labeled.labels
    answers = (stored.usable("target", "train") + stored.usable("target", "validation")).predicted
    shares = (np.bincount(each, minlength=len(stored.head)) / max(1, len(each)) for each in (labels, answers))
    return float(np.minimum(*shares).sum())


def _share(hits: np.ndarray) -> Share:
    return Share(float(hits.mean()), len(hits))
