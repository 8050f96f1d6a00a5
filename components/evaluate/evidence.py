"""Gathers what the verdict weighs, for the evaluate stage and for the labeling page. No TensorFlow here."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from components.core.records import Trained
from components.data.teacher import AGREEING, Teacher
from components.evaluate import doubts
from components.quality.stored import Stored
from components.quality.verdict import BAR, CHECK, DO_NOT_SHIP, Evidence, Finding, said

_BROKEN = 0.6  # an accuracy on the source


def of(
    stored: Stored, inputs: Mapping[str, Path], bar: float | None, required: Mapping[str, Any]
) -> Evidence:
    """`inputs` are the stages that evaluate reads."""
    warned = {name: doubts(name, folder) for name, folder in inputs.items()}
    signs = _signs(stored, Teacher.among(inputs), Trained.read(inputs["retrain"]))
    return Evidence(
        stored.usable("target", "test"),
        BAR if bar is None else bar,
        required,
        warned.pop("ingest"),
        [*signs, *((CHECK, f"The {x} stage warned: {text}") for x in warned for text in warned[x])],
        stored.data.arrivals("target"),
        stored.data.baseline(stored.names),
    )


def _signs(stored: Stored, teacher: Teacher | None, trained: Trained) -> Iterator[Finding]:
    """Of a failure. They need no label of the target, and none of them shows that a model is fit."""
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
