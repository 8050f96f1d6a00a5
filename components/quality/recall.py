"""A required recall: the class weights that make it hold, and the labels that its proof takes."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from components.quality.metrics import wilson_interval
from components.quality.proof import RISK, Tally

FEWEST = 3  # labels of a class, to fit anything by
_ROUNDS = 60
_MOST_OFFSET = 60  # so that a weighted probability stays within float32
_CURVE_POINTS = 60


def weights(
    logits: np.ndarray, labels: np.ndarray, lost: np.ndarray, shares: Mapping[int, float]
) -> np.ndarray:
    """The least weights with which each class in `shares` very likely has that recall on new images.

    Args:
        logits: of images whose `labels` the model has not learned.
        lost: which of those get no class, whatever the weights.
    """
    return _raised(
        {label: logits[labels == label] for label in shares if (labels == label).any()},
        lambda label, gaps: _with_margin(gaps, int(lost[labels == label].sum()), shares[label]),
        logits.shape[1],
    )


def weights_for_counts(logits: np.ndarray, counts: Mapping[int, int]) -> np.ndarray:
    """The least weights with which each class in `counts` is the answer for more than so many images."""
    return _raised(
        dict.fromkeys(counts, logits),
        lambda label, gaps: float(np.sort(gaps)[min(counts[label], len(gaps) - 1)]) + 1e-3,
        logits.shape[1],
    )


def _raised(
    images: Mapping[int, np.ndarray], enough: Callable[[int, np.ndarray], float], classes: int
) -> np.ndarray:
    """Raising one class takes images from another. In half steps they settle, or else meet halfway."""
    offsets = np.zeros(classes)
    for _ in range(_ROUNDS):
        wanted = np.zeros(classes)
        for label, logits in images.items():
            wanted[label] = max(0, enough(label, -_lead(logits, label, offsets)))
        offsets = (offsets + wanted) / 2
    return np.exp(np.minimum(offsets - offsets.min(), _MOST_OFFSET))


def _lead(logits: np.ndarray, label: int, offsets: np.ndarray | float = 0) -> np.ndarray:
    return logits[:, label] - np.delete(logits + offsets, label, 1).max(1)


def _with_margin(gaps: np.ndarray, lost: int, share: float) -> float:
    """The offset that closes all but a few of the gaps: a tolerance bound (Tong, Feng and Li, 2018)."""
    from scipy import stats  # slow to import

    count, falling = len(gaps), np.sort(gaps)[::-1]
    risks = stats.binom.cdf(np.arange(count), count, 1 - share)  # of allowing so many misses
    if risks[0] <= RISK or count < FEWEST:
        misses = np.interp(RISK, risks, np.arange(count)) - lost
        return float(np.interp(misses, np.arange(count), falling)) + 1e-3
    # Even the worst of so few may be better than what is to come, so their spread reaches further.
    reach = stats.nct.ppf(1 - RISK, count - 1, stats.norm.ppf(share) * count**0.5) / count**0.5
    return float(max(falling[0] + 1e-3, gaps.mean() + reach * gaps.std(ddof=1)))


def picks_for(labels: int, prevalence: float) -> int:
    """The random images among which so many are of a class."""
    return math.ceil(labels / max(prevalence, 0.001))


def cost(name: str, share: float, prevalence: float) -> str:
    needed = Tally().needed(share)
    return (
        f"Proving a recall of {100 * share:g}% takes at least {needed:,} test labels of {name!r}, none "
        f"missed: about {picks_for(needed, prevalence):,} random images, if {prevalence:.0%} are of "
        "that class."
    )


def curve(logits: np.ndarray, labels: np.ndarray, label: int) -> list[dict[str, Any]]:
    """For a falling threshold: the share of the other images that raise an alarm, and the recall."""
    leads = _lead(logits, label)
    own, others = leads[labels == label], leads[labels != label]
    if not len(own) or not len(others):
        return []
    levels = np.unique(np.quantile(own, np.linspace(0, 1, _CURVE_POINTS), method="nearest"))[::-1]
    return [
        {
            "false_alarms": float(np.mean(others >= level)),
            "recall": float(np.mean(own >= level)),
            "interval": wilson_interval(int(np.sum(own >= level)), len(own)),
        }
        for level in (*levels, -np.inf)
    ]
