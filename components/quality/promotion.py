"""Whether labels speak against an update: those that score it, or the user's own earlier ones."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from components.core.records import Update, Values
from components.data.store import NO_CLASS, NO_LABEL
from components.quality.metrics import Predictions
from components.quality.proof import RISK
from export.signature import NONE

_MISTAKEN = 0.2  # of a careful person's labels, at most
_SHUFFLES, _MIXED_UP_RISK = 999, 0.005
_RIDGE = 0.3


@dataclasses.dataclass(frozen=True)
class Paired:
    """Two models on the same images. A group of related images is `gained` or `lost` once."""

    title: str
    count: int
    before: float
    after: float
    gained: int
    lost: int

    @classmethod
    def of(cls, title: str, old: Predictions, new: Predictions, label: int | None = None) -> Self:
        own = new.scored if label is None else new.labels == label
        before, after = old.right[own], new.right[own]
        changes = np.bincount(new.groups[own], after.astype(int) - before)
        gained, lost = int(np.sum(changes > 0)), int(np.sum(changes < 0))
        return cls(title, len(after), float(before.mean()), float(after.mean()), gained, lost)

    def __str__(self) -> str:
        changes = f"{self.gained:,} gained, {self.lost:,} lost, of {self.count:,} images"
        return f"{self.title}: {self.before:.1%} before, {self.after:.1%} after ({changes})"

    def fell(self, level: float = RISK) -> bool:
        """McNemar's exact test, one-sided."""
        return _beyond_chance(self.lost, self.gained + self.lost, 0.5, level)


def compared(title: str, old: Predictions, new: Predictions) -> list[tuple[Paired, bool]]:
    """Accuracy, and each recall that fell; each with whether it shows the new model to be worse."""
    if not new.scored.any():
        return []
    overall, labels = Paired.of(title, old, new), np.unique(new.labels[new.scored]).tolist()
    each = {x: Paired.of(f"Recall of {new.name(x)!r}", old, new, x) for x in labels}
    # Only the classes with enough changes to fall beyond chance share the risk.
    testable = [label for label, x in each.items() if 0.5 ** (x.gained + x.lost) < RISK]
    # A model that gives one answer to everything has a recall that is worth nothing.
    return [(overall, overall.fell())] + [
        (each[x], each[x].fell(RISK / len(testable)) and _f1(new, x) < _f1(old, x))
        for x in testable
        if each[x].fell()
    ]


def with_baseline(
    ours: Predictions, answers: np.ndarray | None, required: Iterable[str] = ()
) -> list[Paired]:
    """Accuracy, and each required recall, where the user's own model has `answers`, which are by row."""
    if answers is None:
        return []
    answers = answers[ours.rows]
    ours = dataclasses.replace(ours, labels=np.where(answers == NO_LABEL, NO_LABEL, ours.labels))
    theirs = dataclasses.replace(ours, predicted=np.where(answers == NO_CLASS, NONE, answers))
    labels = [label for label in map(ours.names.index, required) if label in ours.labels]
    each = [Paired.of(f"Recall of {ours.name(label)!r}", theirs, ours, label) for label in labels]
    return [Paired.of("Accuracy", theirs, ours), *each] if ours.scored.any() else []


def against(found: Paired) -> str:
    rose = _beyond_chance(found.gained, found.gained + found.lost, 0.5, RISK)
    which = "this model is better" if rose else "yours is better" if found.fell() else "that may be chance"
    return (
        f"{found.title} is {found.after:.1%}, against {found.before:.1%} for your own model on the same "
        f"{found.count:,} test images ({found.gained:,} gained, {found.lost:,} lost): {which}."
    )


def paired(stored: Iterable[Values]) -> list[Paired]:
    return [Paired(**each) for each in stored]


def overturned(changed: int, earlier: int) -> bool:
    """Whether more of the earlier labels are changed than correcting slips would."""
    return _beyond_chance(changed, earlier, _MISTAKEN, RISK)


def mixed_up(features: np.ndarray, labels: np.ndarray, new: np.ndarray) -> np.ndarray | None:
    """What the earlier labels make of the `new` images, if their labels use the names for other classes.

    That is so if exchanging some names makes the two agree, by more than it does for shuffled labels.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import

    names, own = np.unique(labels, return_inverse=True)
    x = features - features.mean(0)
    x /= np.linalg.norm(x, axis=1, keepdims=True) + 1e-12
    weights = np.linalg.solve(
        x[~new] @ x[~new].T + _RIDGE * np.eye(np.sum(~new)), np.eye(len(names))[own[~new]]
    )
    expected, told = (x[new] @ x[~new].T @ weights).argmax(1), np.isin(own[new], own[~new])

    def gain(given: np.ndarray) -> float:
        pairs = given * len(names) + expected[told]
        table = np.bincount(pairs, minlength=len(names) ** 2).reshape(len(names), -1)
        # Beyond what the classes' shares give, since a round may have one class alone.
        excess = table - np.outer(table.sum(1), table.sum(0)) / max(1, len(given))
        return excess[linear_sum_assignment(excess, maximize=True)].sum() - excess.trace()

    given, rng = own[new][told], np.random.default_rng(0)
    by_chance = np.mean(
        np.array([gain(rng.permutation(given)) for _ in range(_SHUFFLES)]) >= gain(given) - 1e-9
    )
    return names[expected] if by_chance < _MIXED_UP_RISK else None


def _f1(predictions: Predictions, label: int) -> float:
    own, given = predictions.labels == label, predictions.scored & (predictions.answered == label)
    return (own & given).sum() / (own.sum() + given.sum())


def _beyond_chance(count: int, among: int, share: float, level: float) -> bool:
    from scipy.stats import binom  # slow to import

    return bool(binom.sf(count - 1, among, share) < level)


def headline(update: Update) -> str:
    found = "No worse than" if update.judged_by else "No test label compares it with"
    share, count = update.changed, update.images
    changed = f"{round(share * count):,} of its {count:,} held-out" if count else f"{share:.0%} of its"
    return f"{'Worse than' if update.worse else found} version {update.parent}; {changed} answers change."


def figures(update: Update) -> Sequence[Paired]:
    return paired([*update.judged_by, *update.shown])
