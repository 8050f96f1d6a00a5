"""What random labels prove of a share, however often one looks while they come in.

The evidence against "the share is at most the bar" is a likelihood ratio, averaged over better shares. If the
claim is true, that ratio ever reaches 1 / RISK with a chance of at most RISK (Ville's inequality).
"""

import bisect
import dataclasses
from typing import Self

import numpy as np

RISK = 0.05
# The better shares, as their mistakes over the bar's. For a proof most are near 0, to keep it short.
_TO_REFUTE = np.linspace(0, 1, 2001)[1::2]
_TO_PROVE = _TO_REFUTE**3
_STEPS = 1000  # between 0 and 1, for a bound
_MOST_NEEDED = 10**6


@dataclasses.dataclass(frozen=True)
class Tally:
    """Of `count` images, which are `worth` so many independent ones."""

    right: int = 0
    count: int = 0
    worth: float = 0
    by_group: float | None = None  # the share that is right if each group has one vote

    @classmethod
    def of(cls, right: np.ndarray, groups: np.ndarray) -> Self:
        """The images of a group are taken to be right or wrong together (Kish's effective sample size)."""
        _, own, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        by_group = float(np.mean(np.bincount(own, right) / sizes)) if len(sizes) < len(right) else None
        return cls(int(right.sum()), len(right), len(right) ** 2 / max(1, int(sizes @ sizes)), by_group)

    @property
    def share(self) -> float:
        return self.right / max(1, self.count)

    def proves(self, bar: float, more: int = 0) -> bool:
        """With so many `more` images that are all right. Large groups may flatter, so both shares must."""
        share = min(self._shares)
        return _proven(share * self.worth + more, (1 - share) * self.worth, bar, _TO_PROVE)

    def refutes(self, bar: float) -> bool:
        share = max(self._shares)
        return _proven((1 - share) * self.worth, share * self.worth, 1 - bar, _TO_REFUTE)

    @property
    def _shares(self) -> list[float]:
        return [each for each in (self.share, self.by_group) if each is not None]

    def needed(self, bar: float) -> int:
        """The fewest further labels that could prove it."""
        return bisect.bisect(range(_MOST_NEEDED), False, key=lambda more: self.proves(bar, more))

    @property
    def low(self) -> float:
        return bisect.bisect(range(1, _STEPS), False, key=lambda at: not self.proves(at / _STEPS)) / _STEPS

    @property
    def high(self) -> float:
        return (1 + bisect.bisect(range(1, _STEPS), False, key=lambda at: self.refutes(at / _STEPS))) / _STEPS


def _proven(right: float, wrong: float, bar: float, fewer: np.ndarray) -> bool:
    if bar <= 0:
        return right > 0
    logs = right * np.log((1 - fewer * (1 - bar)) / bar) + wrong * np.log(fewer)
    return bool(np.logaddexp.reduce(logs) >= np.log(len(fewer) / RISK))
