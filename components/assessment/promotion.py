"""Whether an update is worse than the model before it, image paired with image, and class by class."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from components.assessment.verdict import ENOUGH_LABELS

_FALSE_ALARMS = 0.05
_LEAST_DROP = 0.02  # on the source, which may well give a little for the target's sake
_MOST_LOST, _MOST_LOST_TO_LABELS = (0.2, 0.4), (0.5, 0.5)  # of the agreed answers, and of a class's


@dataclasses.dataclass(frozen=True)
class Paired:
    title: str
    count: int
    before: float
    after: float
    gained: int
    lost: int

    @classmethod
    def of(cls, title: str, before: np.ndarray, after: np.ndarray) -> Self:
        """Of each model's hits."""
        changes = int((after & ~before).sum()), int((before & ~after).sum())
        return cls(title, len(after), float(before.mean()), float(after.mean()), *changes)

    def __str__(self) -> str:
        changes = f"{self.gained:,} gained, {self.lost:,} lost, of {self.count:,} images"
        return f"{self.title}: {self.before:.1%} before, {self.after:.1%} after ({changes})"

    def fell(self, level: float) -> bool:
        """McNemar's exact test, one-sided."""
        return _beyond_chance(self.lost, self.gained + self.lost, 0.5, level)


@dataclasses.dataclass(frozen=True)
class Answers:
    """Of both models, on the same images."""

    wanted: np.ndarray
    old: np.ndarray
    new: np.ndarray

    def __len__(self) -> int:
        return len(self.wanted)

    def __getitem__(self, index: np.ndarray) -> "Answers":
        return Answers(self.wanted[index], self.old[index], self.new[index])

    def __add__(self, other: "Answers") -> "Answers":
        return Answers(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def paired(self, title: str, label: int | None = None) -> Paired:
        own = slice(None) if label is None else self.wanted == label
        return Paired.of(title, (self.old == self.wanted)[own], (self.new == self.wanted)[own])

    def f1_fell(self, label: int) -> bool:
        """A model that gives one answer to everything has a recall that is worth nothing."""
        own = self.wanted == label
        old, new = (
            (own & (x == label)).sum() / (own.sum() + (x == label).sum()) for x in (self.old, self.new)
        )
        return bool(new < old)


def decide(labeled: Answers, source: Answers, agreed: Answers, names: Sequence[str]) -> dict[str, Any]:
    """By labels that neither model has learned where there are enough, and else by every sign.

    `agreed` are images on whose class unlike classifiers agreed before.
    """
    verified = len(labeled) >= ENOUGH_LABELS
    level, judges = _FALSE_ALARMS / (1 if verified else 3), list[tuple[Paired, bool]]()
    if labeled:
        overall = labeled.paired("Accuracy on labels that neither model has learned")
        judges += [(overall, overall.fell(level)), *_classes(labeled, names, level)]
    if source and not verified:
        overall = source.paired("Accuracy on the source's validation images")
        judges.append((overall, overall.fell(level) and overall.before - overall.after > _LEAST_DROP))
    if agreed and not verified:
        judges += _changes(agreed, names, _MOST_LOST, level)
    return {
        "worse": any(worse for _, worse in judges),
        "verified": verified,
        "judged_by": [dataclasses.asdict(each) for each, _ in judges],
    }


def lost_recall(decided: Answers, label: int, name: str, share: float) -> tuple[Paired, bool]:
    """Of a class whose recall is required. It blocks only below that share."""
    found = decided.paired(f"Recall of {name!r}, which must be {100 * share:g}%", label)
    return found, found.after < share and found.fell(_FALSE_ALARMS)


def contradicts(labels: np.ndarray, agreed: np.ndarray) -> bool:
    """Whether labels contradict most of what unlike classifiers agreed on, or of a class, beyond chance."""
    wrong, classes = labels != agreed, np.unique(agreed)
    parts = [(wrong, 2), *((wrong[agreed == each], 2 * len(classes)) for each in classes)]
    return any(_beyond_chance(int(x.sum()), len(x), 0.5, _FALSE_ALARMS / tests) for x, tests in parts)


def overturned(agreed: Answers, names: Sequence[str]) -> bool:
    """Whether a model that has learned new labels departs from most of what was agreed, or of a class.

    Picked images are the doubtful ones, so a mix-up in their labels shows only in what it does to the others.
    """
    judges = _changes(agreed, names, _MOST_LOST_TO_LABELS, _FALSE_ALARMS / 2) if agreed else []
    return any(lost for _, lost in judges)


def _changes(
    agreed: Answers, names: Sequence[str], most: tuple[float, float], level: float
) -> list[tuple[Paired, bool]]:
    overall = agreed.paired("Agreement where unlike classifiers had agreed")
    each = (agreed.paired(f"The same, for the class {names[x]!r}", x) for x in np.unique(agreed.wanted))
    lost = [(own, True) for own in each if _lost_more(own, most[1], level / len(names))]
    return [(overall, _lost_more(overall, most[0], level)), *lost]


def _classes(answers: Answers, names: Sequence[str], level: float) -> list[tuple[Paired, bool]]:
    """Those whose recall fell beyond chance. Only those with enough changes to do so share the level."""
    each = {x: answers.paired(f"Recall of {names[x]!r}", x) for x in np.unique(answers.wanted).tolist()}
    testable = [label for label, x in each.items() if 0.5 ** (x.gained + x.lost) < level]
    fallen = (label for label in testable if each[label].fell(level))
    return [(each[x], each[x].fell(level / len(testable)) and answers.f1_fell(x)) for x in fallen]


def _lost_more(paired: Paired, share: float, level: float) -> bool:
    return _beyond_chance(paired.lost - paired.gained, paired.count, share, level)


def _beyond_chance(count: int, among: int, share: float, level: float) -> bool:
    from scipy.stats import binom  # slow to import

    return bool(binom.sf(count - 1, among, share) < level)


def headline(update: Mapping[str, Any]) -> str:
    """`update` is as in metrics.json."""
    found = (
        "Worse than" if update["worse"] else "No worse than" if update["judged_by"] else "Not compared with"
    )
    basis = (
        "verified by labels" if update["verified"] else "unverified: too few held-out labels of the target"
    )
    return f"{found} version {update['parent']} ({basis}); {update['changed']:.0%} of its answers change."


def figures(update: Mapping[str, Any]) -> list[Paired]:
    return [Paired(**each) for each in (*update["judged_by"], *update["shown"])]
