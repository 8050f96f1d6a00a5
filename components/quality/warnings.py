"""Signs of a failure that need no label of the target. None of them shows that a model is fit."""

from collections.abc import Iterator

from components.core.records import Trained
from components.data.teacher import AGREEING, Teacher
from components.quality.stored import Stored
from components.quality.verdict import BAR, CHECK, DO_NOT_SHIP, Finding, said

_BROKEN = 0.6  # an accuracy on the source


def of(stored: Stored, teacher: Teacher | None, trained: Trained) -> Iterator[Finding]:
    # A required recall is bought with accuracy, so the likeliest classes decide.
    source, likeliest = (each.usable("source", "test").tally() for each in (stored, stored.likeliest))
    # With the target's statistics in a deep network, the source's accuracy says nothing.
    if trained.on != "target" and not trained.apart and likeliest.refutes(BAR):
        yield (
            DO_NOT_SHIP if likeliest.refutes(_BROKEN) else CHECK,
            f"It has not even learned the original images: it is {said(source, 'of their test images')}. "
            "Train for longer, or use pretrained networks.",
        )
    agreement = teacher.summary.agreement if teacher else None
    if agreement is not None and agreement < AGREEING:
        yield CHECK, f"Its teachers, each on its own, disagree on {1 - agreement:.0%} of your images."
