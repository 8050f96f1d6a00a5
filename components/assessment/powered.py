"""Prediction-powered inference: an accuracy from a few labels, helped by the confidence on many images."""

import dataclasses

import numpy as np

from components.assessment.metrics import wilson_interval

_DISTRUST = 4  # with so many mistakes, the confidence gets half of its say: a few fit it well by chance


@dataclasses.dataclass(frozen=True)
class Range:
    accuracy: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.low:.0%} to {self.high:.0%}"

    @property
    def width(self) -> float:
        return self.high - self.low


def powered_range(right: np.ndarray, confidence: np.ndarray, unlabeled: np.ndarray) -> Range:
    """A 95% interval, valid where the labeled images were drawn at random from among all.

    This is PPI++ (Angelopoulos, Duchi and Zrnic, 2023). Its normal interval fails on few labels, so
    Wilson's is taken at the number of labels that would give the same variance.

    Args:
        right, confidence: for each labeled image, whether the answer was right, and its probability.
        unlabeled: the confidence on other images, which training has not seen either.
    """
    right, count = right.astype(float), len(right)
    rarer = min(right.sum(), count - right.sum())
    if not rarer or count < 3 or len(unlabeled) < 2 or not np.ptp(confidence):
        return Range(float(right.mean()), *wilson_interval(float(right.sum()), count))
    slope = np.cov(right, confidence)[0, 1] / confidence.var(ddof=1)
    weight = np.clip(slope, 0, 1) * len(unlabeled) / (len(unlabeled) + count) * rarer / (rarer + _DISTRUST)
    accuracy = float(np.clip(right.mean() + weight * (unlabeled.mean() - confidence.mean()), 0, 1))
    variance = (right - weight * confidence).var(ddof=2) / count + weight**2 * unlabeled.var() / len(
        unlabeled
    )
    worth = max(count, float(right.var(ddof=1) / variance))
    return Range(accuracy, *wilson_interval(accuracy * worth, worth))
