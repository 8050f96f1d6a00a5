"""Whether to ship, and why. Each finding allows a verdict at best, and the worst one stands."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from components.assessment.powered import Range
from components.core.text import some

FILE = "verdict.json"
VERDICTS = SHIP, CHECK, DO_NOT_SHIP = "ship", "check", "do_not_ship"
ENOUGH_LABELS = 30
GOOD, POOR = 0.8, 0.6  # accuracies, and shares of agreement
CONVINCING = 0.75  # agreement between classifiers that share no features
AMBIGUOUS = 0.2

Finding = tuple[str, str]


@dataclasses.dataclass(frozen=True)
class Share:
    """Of `count` images."""

    value: float
    count: int


@dataclasses.dataclass(frozen=True)
class Evidence:
    """All that is weighed. No hidden label is behind any of it."""

    estimated: Range | None  # without labels; None where the model has none of the target's classes
    tested: Range | None = None  # by the user's test labels
    labels: int = 0  # how many those are
    majority: tuple[str, float] = ("", 0.0)  # the commonest class and its share
    source: Share | None = None  # accuracy, where the model learned the source
    teacher: Share | None = None  # agreement
    views: Share | None = None  # agreement
    independent: Share | None = None  # agreement among unlike teachers, or with a classifier on edges
    ambiguity: float = 0.0  # the share of the teachers' answers that depend on whether class shares changed
    unrecognized: Sequence[str] = ()  # classes of which no labeled image is answered right
    silent: Sequence[str] = ()  # classes that are next to never the answer on the target
    swollen: tuple[str, float, float] | None = None  # a class, its share of the answers and of the source
    warnings: Sequence[tuple[str, str]] = ()  # by stage
    remarks: Sequence[tuple[str, str]] = ()  # warnings on how the network was chosen

    @property
    def proven(self) -> bool:
        return self.labels >= ENOUGH_LABELS

    @property
    def accuracy(self) -> Range | None:
        """A handful of labels counts only where it says more than the estimate, or contradicts it."""
        tested, estimated = self.tested, self.estimated
        if tested is None or estimated is None or self.proven:
            return tested or estimated
        agrees = tested.low <= estimated.accuracy <= tested.high
        return estimated if agrees and estimated.width < tested.width else tested


def decide(evidence: Evidence) -> dict[str, Any]:
    """The content of `verdict.json`."""
    findings = sorted(_findings(evidence), key=lambda finding: -VERDICTS.index(finding[0]))
    found = evidence.accuracy
    return {
        "verdict": findings[0][0],
        "reasons": [text for _, text in findings],
        "estimate": found and dataclasses.asdict(found),
        "labels": evidence.labels if found is evidence.tested else 0,
        "levels": [level for level, _ in findings],
        "evidence": dataclasses.asdict(evidence),
    }


def _findings(evidence: Evidence) -> Iterator[Finding]:
    if (found := evidence.accuracy) is None:
        yield CHECK, "The model has none of the target's classes, so nothing is known of its use there."
    else:
        yield from _accuracy(evidence, found)
    if evidence.unrecognized:
        yield CHECK, f"It recognizes none of the labeled images of {some(evidence.unrecognized, repr)}."
    if not evidence.proven:  # labels say more than any sign
        yield from _signs(evidence)
    for stage, text in evidence.warnings:
        yield CHECK, f"The {stage} stage warned: {text}"
    for stage, text in evidence.remarks:
        yield SHIP, f"The {stage} stage warned, so a better network may exist: {text}"


def _accuracy(evidence: Evidence, found: Range) -> Iterator[Finding]:
    tested = found is evidence.tested
    labels = ("" if evidence.proven else "only ") + _count(evidence.labels, "test label")
    if tested:
        said = f"Accuracy on the target is {found.accuracy:.0%} (95% interval {found}), by {labels}"
    else:
        said = f"Accuracy on the target is estimated at {found.accuracy:.0%} ({found}), without labels"
    if (found.high if tested and not evidence.proven else found.accuracy) < POOR:
        yield DO_NOT_SHIP, f"{said}: below {POOR:.0%}."
    elif found.low < GOOD:
        yield CHECK, f"{said}: it may be below {GOOD:.0%}."
    else:
        yield SHIP, f"{said}."
    if evidence.tested and not tested:
        yield SHIP, f"With {labels}, the 95% interval is {evidence.tested}: too few to tell."
    name, share = evidence.majority
    if found.low <= share:
        where = "" if evidence.proven else " on the source"
        level = DO_NOT_SHIP if evidence.proven and found.accuracy <= share else CHECK
        yield level, f"It may be no better than always answering {name!r}, which scores {share:.0%}{where}."


def _signs(evidence: Evidence) -> Iterator[Finding]:
    if source := evidence.source:
        lopsided = evidence.unrecognized or evidence.silent or evidence.swollen
        broken = source.value < POOR and lopsided and source.count >= ENOUGH_LABELS
        images = _count(source.count, "labeled image")
        level = DO_NOT_SHIP if broken else _level(source)
        yield level, f"On the source it is right on {source.value:.0%} of {images}."
    if evidence.swollen:
        name, share, usual = evidence.swollen
        yield (
            CHECK,
            f"It answers {name!r} for {share:.0%} of the target; that class is {usual:.0%} of the source.",
        )
    if evidence.silent:
        names = some(evidence.silent, repr)
        yield CHECK, f"It next to never answers {names}. If the target lacks them, see --target_classes."
    yield _independent(evidence)
    if evidence.ambiguity >= AMBIGUOUS:
        yield (
            CHECK,
            "The data does not tell how much of the difference between the domains is a shift, and how much "
            f"is another mix of classes; {evidence.ambiguity:.0%} of the answers depend on it.",
        )
    if teacher := evidence.teacher:
        images = _count(teacher.count, "held-out image")
        yield _level(teacher), f"It gives the teacher's answer on {teacher.value:.0%} of {images}."
    if views := evidence.views:
        images = _count(views.count, "image")
        level = SHIP if views.value >= POOR else CHECK
        yield level, f"Cropped and recolored, {views.value:.0%} of {images} keep their answer."


def _independent(evidence: Evidence) -> Finding:
    """All other signs come from the features that gave the answers, and so agree with their mistakes."""
    if not (share := evidence.independent):
        return (
            CHECK,
            "One network taught it, and no other confirms the answers. Name several in --pretrained.",
        )
    who = (
        "Unlike teachers, each on its own, agree"
        if evidence.teacher
        else "A classifier on plain edges agrees"
    )
    said = f"{who} on {share.value:.0%} of {_count(share.count, 'image')}"
    if share.value >= CONVINCING:
        return SHIP, f"{said}."
    return CHECK, f"{said}: below {CONVINCING:.0%}, only labels can tell who is right."


def _level(share: Share) -> str:
    return SHIP if share.value >= GOOD else CHECK


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
