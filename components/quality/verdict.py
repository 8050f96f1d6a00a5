"""Whether to ship, and why. Only test labels allow `ship`, and the worst finding stands.

The reasons need no manual: they call the target "your images", and the source "the original images".
"""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from components.core.records import Estimate, Verdict
from components.quality import promotion, recall
from components.quality.metrics import Predictions
from components.quality.proof import RISK, Tally

VERDICTS = SHIP, CHECK, DO_NOT_SHIP = "ship", "check", "do_not_ship"
BAR = 0.8
_UNTESTED = 0.1  # of the target, by which newer images may fall short of their share of the test labels

Finding = tuple[str, str]


@dataclasses.dataclass(frozen=True)
class Evidence:
    """All that is weighed. No hidden label is behind any of it."""

    test: Predictions  # the export's decisions
    bar: float = BAR
    required: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)  # as in metrics.json
    doubts: Sequence[str] = ()  # of whether the test images stand for the field
    warnings: Sequence[Finding] = ()  # signs of a failure, which test labels overrule
    # For each row of the target: the update in which it came, and the answer of the user's own model.
    arrivals: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, int))
    baseline: np.ndarray | None = None


def decide(evidence: Evidence) -> Verdict:
    test, tally = evidence.test, evidence.test.tally()
    findings = [*_accuracy(evidence), *(_required(test, *each) for each in evidence.required.items())]
    findings += [*_baseline(evidence), *_weakest(evidence), *((CHECK, text) for text in evidence.doubts)]
    findings += () if tally.proves(evidence.bar) else evidence.warnings
    newer, untested = _untested(evidence)
    if untested:
        findings.append(
            (CHECK, f"{newer:,} of your images are newer than most test labels, which say little of them.")
        )
    findings.sort(key=lambda finding: -VERDICTS.index(finding[0]))
    needed = [tally.needed(max(evidence.bar, _commonest(evidence)[1])), untested]
    needed += [
        recall.picks_for(test.tally(name).needed(each["share"]), each["prevalence"])
        for name, each in evidence.required.items()
    ]
    return Verdict(
        verdict=findings[0][0],
        reasons=[text for _, text in findings],
        levels=[level for level, _ in findings],
        estimate=Estimate(tally.share, tally.low, tally.high) if tally.count else None,
        labels=tally.count,
        needed=max(needed),
    )


def read(evaluated: Path) -> Verdict:
    """A stored verdict that rests on a guess of the accuracy is read as one without labels."""
    found = Verdict.read(evaluated)
    if found.estimate and not found.labels:
        worst = max(CHECK, found.verdict, key=VERDICTS.index)
        reason = "An earlier release guessed its accuracy. Only test labels can show it."
        return Verdict(worst, [reason], None, 0, [worst])
    return found


def stored(evaluated: Path) -> Verdict | None:
    """None where that stage gave no verdict."""
    return read(evaluated) if (evaluated / Verdict.FILE).exists() else None


def said(tally: Tally, images: str = "test images") -> str:
    text = f"right on {tally.right:,} of {tally.count:,} {images} ({tally.share:.1%})"
    if tally.by_group is None:
        return text
    return (
        f"{text}, which as near copies or groups count as {tally.worth:,.0f} ({tally.by_group:.0%} by group)"
    )


def _accuracy(evidence: Evidence) -> Iterator[Finding]:
    tally = evidence.test.tally()
    bar = f"{100 * evidence.bar:g}%"
    (name, share) = _commonest(evidence)
    more = f"{tally.needed(max(evidence.bar, share)):,}"
    if not tally.count:
        yield CHECK, f"Accuracy is unknown without test labels: to prove {bar} takes at least {more}."
    elif tally.refutes(evidence.bar):
        # A required recall is bought with false alarms, which the user may well accept.
        yield CHECK if evidence.required else DO_NOT_SHIP, f"It is {said(tally)}: that is below {bar}."
    elif not tally.proves(evidence.bar):
        yield CHECK, f"It is {said(tally)}: to prove {bar} takes at least {more} more."
    elif not tally.proves(share):
        yield (
            DO_NOT_SHIP if tally.refutes(share) else CHECK,
            f"It is {said(tally)}: to prove that better than always answering {name!r} takes at least "
            f"{more} more.",
        )
    else:
        yield SHIP, f"It is {said(tally)}: that proves at least {math.floor(100 * tally.low + 1e-6)}%."


def _baseline(evidence: Evidence) -> Iterator[Finding]:
    """A required recall is bought with accuracy, so there a loss is for the user to weigh."""
    for each in promotion.with_baseline(evidence.test, evidence.baseline, evidence.required):
        yield (CHECK if evidence.required else DO_NOT_SHIP) if each.fell() else SHIP, promotion.against(each)


def _commonest(evidence: Evidence) -> tuple[str, float]:
    """A class, and what always answering it scores. A required recall rules that out by itself."""
    labels = evidence.test.labels[evidence.test.scored]
    if evidence.required or not (labels >= 0).any():
        return "", 0
    counts = np.bincount(labels[labels >= 0])
    return evidence.test.names[counts.argmax()], counts.max() / (len(labels) + 1)


def _untested(evidence: Evidence) -> tuple[int, int]:
    """How many images came too late for their share of the test labels, and the labels that they lack."""
    for update in np.unique(evidence.arrivals)[1:]:
        from scipy.stats import binom  # slow to import

        newer, labeled = evidence.arrivals >= update, evidence.test.rows[evidence.test.scored]
        share, found, count = newer.mean(), newer[labeled].sum(), len(labeled)
        if found < (share - _UNTESTED) * count and binom.cdf(found, count, share) < RISK:
            return int(newer.sum()), math.ceil(count - found / share)
    return 0, 0


def _required(test: Predictions, name: str, facts: Mapping[str, Any]) -> Finding:
    share, found = facts["share"], test.tally(name)
    wanted = f"the {100 * share:g}% that you require"
    price = recall.cost(name, share, facts["prevalence"])
    if facts["fitted_on"]["labels"] < recall.FEWEST or facts["fitted_on"]["domain"] != "target":
        price = f"Too few of your images have that label to set the decision by them. {price}"
    if not found.count:
        answered = f"It answers {name!r} for {facts['answered']:.0%} of your images"
        return CHECK, f"{answered}; no test label shows whether it finds {wanted}. {price}"

    label = test.names.index(name)
    alarms = test.predicted[test.scored & (test.labels != label)] == label
    text = f"It finds {_found(name, found)}"
    text += f", with false alarms on {alarms.sum():,} of the other {len(alarms):,}" * bool(len(alarms))
    if found.proves(share):
        return SHIP, f"{text}: that proves {wanted}."
    if found.refutes(share):
        return DO_NOT_SHIP, f"{text}: below {wanted}."
    return CHECK, f"{text}: too few test labels to prove {wanted}. {price}"


def _weakest(evidence: Evidence) -> Iterator[Finding]:
    """One miss can be any class's, so such a class is the weakest only if none has more."""
    scores = evidence.test.per_class().items()
    missed = {
        name: Tally(round(x["recall"] * x["count"]), x["count"])
        for name, x in scores
        if x["count"] and x["recall"] < 1
    }
    if missed:
        name, found = min(
            missed.items(), key=lambda x: (x[1].count - x[1].right < 2, x[1].share, -x[1].count)
        )
        half = found.count - found.right >= max(2, found.right)
        cure = " If that class matters, see --min_recall." * (
            half and name in evidence.test.names and not evidence.required
        )
        yield CHECK if half else SHIP, f"Its weakest class: it finds {_found(name, found)}.{cure}"


def _found(name: str, tally: Tally) -> str:
    return f"{tally.share:.0%} of {name!r} ({tally.right:,} of {tally.count:,})"
