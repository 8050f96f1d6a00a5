"""Whether an update is worse than the model before it, image paired with image."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from components.assessment.verdict import ENOUGH_LABELS

_FALSE_ALARMS = 0.05
_LEAST_DROP = 0.02  # in a proxy, which may well give a little for the target's sake


@dataclasses.dataclass(frozen=True)
class Paired:
    title: str
    count: int
    before: float
    after: float
    gained: int
    lost: int

    @classmethod
    def of(cls, title: str, before: np.ndarray, after: np.ndarray) -> Self | None:
        """Of each model's hits. None without images."""
        changes = int((after & ~before).sum()), int((before & ~after).sum())
        return (
            cls(title, len(after), float(before.mean()), float(after.mean()), *changes)
            if len(after)
            else None
        )

    def __str__(self) -> str:
        changes = f"{self.gained:,} gained, {self.lost:,} lost, of {self.count:,} images"
        return f"{self.title}: {self.before:.1%} before, {self.after:.1%} after ({changes})"

    def worse(self, level: float) -> bool:
        """McNemar's exact test, one-sided."""
        from scipy.stats import binom  # slow to import

        return bool(binom.cdf(self.gained, self.gained + self.lost, 0.5) < level)


def decide(labeled: Paired | None, proxies: Sequence[Paired | None]) -> dict[str, Any]:
    """By validation labels where there are enough, and else by every sign."""
    verified = bool(labeled and labeled.count >= ENOUGH_LABELS)
    judges = [each for each in ([labeled] if verified else [labeled, *proxies]) if each]
    least = 0 if verified else _LEAST_DROP
    worse = any(x.worse(_FALSE_ALARMS / len(judges)) and x.before - x.after > least for x in judges)
    return {"worse": worse, "verified": verified, "judged_by": list(map(dataclasses.asdict, judges))}


def headline(update: Mapping[str, Any]) -> str:
    """`update` is as in metrics.json."""
    found = (
        "Worse than" if update["worse"] else "No worse than" if update["judged_by"] else "Not compared with"
    )
    basis = (
        "by validation labels"
        if update["verified"]
        else "unverified: too few validation labels of the target"
    )
    return f"{found} version {update['parent']} ({basis}); {update['changed']:.0%} of its answers change."


def figures(update: Mapping[str, Any]) -> list[Paired]:
    return [Paired(**each) for each in (*update["judged_by"], *update["shown"])]
