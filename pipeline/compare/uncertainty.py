"""95% intervals that allow for both kinds of luck: the seeds, and the draw of the test images.

An arm is a boolean table, [seeds, test images], of the images that each of its runs got right. Images in
groups are `worth` fewer independent ones.
"""

import dataclasses
import math

import numpy as np
from scipy.special import stdtrit

from components.quality.metrics import wilson_interval

_LEVEL = 0.975  # the upper end of a 95% interval
_Z = float(stdtrit(math.inf, _LEVEL))


@dataclasses.dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float


def accuracy(right: np.ndarray, worth: float | None = None) -> Interval:
    """The mean accuracy with a Wilson interval, on a sample size lowered to allow for the seeds' spread."""
    mean, images = float(right.mean()), worth or right.shape[1]
    half = _half_width(right.mean(0).var() / images, right)
    count = min(images, mean * (1 - mean) * (_Z / half) ** 2) if half else images
    return Interval(mean, *wilson_interval(mean * count, count))


def difference(one: np.ndarray, other: np.ndarray, worth: float | None = None) -> Interval:
    """`one`'s accuracy less `other`'s. Images are paired: one that both get right adds no noise."""
    gains = one.mean(0) - other.mean(0)
    # One made-up image for each side, or a handful of disagreements would pass for certainty.
    padded = np.append(gains, (-1, 1))
    mean, half = float(gains.mean()), _half_width(padded.var() / ((worth or len(gains)) + 2), one, other)
    return Interval(mean, max(mean - half, -1), min(mean + half, 1))


def _half_width(image_variance: float, *arms: np.ndarray) -> float:
    """Joins the margin for the images and Welch's margin for the seeds, as independent errors.

    One pooled t would trust three seeds too far whenever they happen to agree.
    """
    square = _Z**2 * image_variance
    seeds = [(arm.mean(1).var(ddof=1) / len(arm), len(arm) - 1) for arm in arms if len(arm) > 1]
    variance = sum(part for part, _ in seeds)
    if variance > 1e-20:
        freedom = variance**2 / sum(part**2 / degrees for part, degrees in seeds)
        square += stdtrit(freedom, _LEVEL) ** 2 * variance
    return math.sqrt(square)
