"""Whether to ship, and why. Each finding allows a verdict at best, and the worst one stands.

The reasons need no manual: they call the target "your images", and the source "the original images".
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from components.assessment.powered import Range
from components.assessment.recall import FEWEST, Recall, cost
from components.core.text import some

FILE = "verdict.json"
VERDICTS = SHIP, CHECK, DO_NOT_SHIP = "ship", "check", "do_not_ship"
ENOUGH_LABELS = 30
GOOD, POOR = 0.8, 0.6  # accuracies, and shares of agreement
CONVINCING = 0.75  # agreement between classifiers that share no features
AMBIGUOUS, MANY_STRANGERS = 0.2, 0.05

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
    bar: float = GOOD  # for the accuracy
    required: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)  # as in metrics.json
    weakest: Recall | None = None  # among the target's labels, if it has any
    weakest_in_source: Recall | None = None
    strangers: Share | None = None  # the target's images that seem to be of none of the classes
    foreign: float = 0.0  # the share of those that are far from the whole source, among all
    source: Share | None = None  # accuracy, where the model learned the source
    teacher: Share | None = None  # agreement
    views: Share | None = None  # agreement
    independent: Share | None = None  # agreement among unlike teachers, or with a classifier on edges
    ambiguity: float = 0.0  # the share of the teachers' answers that depend on the class prior
    unrecognized: Sequence[str] = ()  # classes of which no labeled image is answered right
    silent: Sequence[str] = ()  # classes that are next to never the answer on the target
    overpredicted: tuple[str, float, float] | None = (
        None  # a class, its share of the answers and of the source
    )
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
        yield (
            CHECK,
            "The model has none of the classes of your images, so nothing is known of its use on them.",
        )
    else:
        yield from _accuracy(evidence, found)
    for name, each in evidence.required.items():
        yield _required(name, each)
    yield from _weakest(evidence)
    if strangers := evidence.strangers:
        yield (
            CHECK if evidence.foreign >= MANY_STRANGERS else SHIP,
            f"{strangers.value:.0%} of your images may be of other classes. The report shows them.",
        )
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
    # A required recall is bought with false alarms, which the user may well accept.
    worst, poor = CHECK if evidence.required else DO_NOT_SHIP, min(POOR, evidence.bar)
    accuracy = _percent(found.accuracy, poor)
    if tested:
        said = f"Accuracy on your images is {accuracy} (95% interval {found}), by {labels}"
    else:
        said = f"Accuracy on your images is estimated at {accuracy} ({found}), without labels"
    if (found.high if tested and not evidence.proven else found.accuracy) < poor:
        yield worst, f"{said}: below {poor:.0%}."
    elif found.low < evidence.bar:
        yield CHECK, f"{said}: it may be below {100 * evidence.bar:g}%."
    else:
        yield SHIP, f"{said}."
    if evidence.tested and not tested:
        yield SHIP, f"With {labels}, the 95% interval is {evidence.tested}: too few to tell."
    name, share = evidence.majority
    if found.low <= share:
        where = "" if evidence.proven else " on the original images"
        level = worst if evidence.proven and found.accuracy <= share else CHECK
        yield level, f"It may be no better than always answering {name!r}, which scores {share:.0%}{where}."


def _required(name: str, facts: Mapping[str, Any]) -> Finding:
    share, found = facts["share"], Recall(name, facts["found"], facts["count"])
    wanted, price = f"the {100 * share:g}% that you require", cost(name, share, facts["prevalence"])
    if facts["fitted_on"]["labels"] < FEWEST or facts["fitted_on"]["domain"] != "target":
        price = f"Too few of your images have that label to set the decision by them. {price}"
    if not found.count:
        answered = f"It answers {name!r} for {facts['answered']:.0%} of your images"
        return CHECK, f"{answered}; no test label shows whether it finds {wanted}. {price}"
    alarms = (
        f", with false alarms on {facts['false_alarms'] / facts['others']:.0%} of the rest"
        if facts["others"]
        else ""
    )
    said = f"It finds {found}{alarms}"
    if found.proves(share):
        return SHIP, f"{said}: that proves {wanted}."
    if found.refutes(share):
        return DO_NOT_SHIP, f"{said}: below {wanted}."
    return CHECK, f"{said}: too few test labels to prove {wanted}. {price}"


def _weakest(evidence: Evidence) -> Iterator[Finding]:
    if found := evidence.weakest or evidence.weakest_in_source:
        missed, where = found.count - found.found, "" if evidence.weakest else " on the original images"
        cure = "" if evidence.required else " If that class matters, see --min_recall."
        half = missed >= max(2, found.found)  # one miss can be any class's
        yield CHECK if half else SHIP, f"Its weakest class{where}: it finds {found}.{cure * half}"


def _signs(evidence: Evidence) -> Iterator[Finding]:
    if source := evidence.source:
        lopsided = evidence.unrecognized or evidence.silent or evidence.overpredicted
        broken = source.value < POOR and lopsided and source.count >= ENOUGH_LABELS
        images = f"{source.count:,}"
        level = DO_NOT_SHIP if broken and not evidence.required else _level(source)
        yield level, f"On the original images it is right on {source.value:.0%} of {images}."
    if evidence.overpredicted:
        name, share, usual = evidence.overpredicted
        yield (
            CHECK,
            f"It answers {name!r} for {share:.0%} of your images; it is {usual:.0%} of the original ones.",
        )
    if evidence.silent:
        names = some(evidence.silent, repr)
        yield CHECK, f"It next to never answers {names}. If your images lack them, see --target_classes."
    yield _independent(evidence)
    if evidence.ambiguity >= AMBIGUOUS:
        yield (
            CHECK,
            "The data does not tell whether your images only look different, or have another mix of classes; "
            f"{evidence.ambiguity:.0%} of the answers depend on it.",
        )
    if teacher := evidence.teacher:
        images = _count(teacher.count, "image")
        yield (
            _level(teacher),
            f"It agrees with the networks that taught it on {teacher.value:.0%} of {images}.",
        )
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
        "Unlike pretrained networks, each on its own, agree"
        if evidence.teacher
        else "A classifier on plain edges agrees"
    )
    said = f"{who} on {_percent(share.value, CONVINCING)} of {_count(share.count, 'image')}"
    if share.value >= CONVINCING:
        return SHIP, f"{said}."
    return CHECK, f"{said}: below {CONVINCING:.0%}, only labels can tell who is right."


def _level(share: Share) -> str:
    return SHIP if share.value >= GOOD else CHECK


def _percent(value: float, bar: float) -> str:
    """A share that is below a bar is not rounded up to it."""
    return f"{min(value, bar - 0.01) if value < bar else value:.0%}"


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
