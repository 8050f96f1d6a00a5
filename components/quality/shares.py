"""How often a model gives each answer on the target."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_FEWEST_A_CLASS = 5  # with fewer, a class often gets no image by chance


def least_present(classes: int) -> float:
    """The share below which a class seems absent: a tenth of an even one, and at most 1%."""
    return min(0.1 / classes, 0.01)


def estimate(answers: np.ndarray, classes: Sequence[str]) -> dict[str, Any]:
    """`shares` by class, the largest first, and the classes that seem `absent`: null from too few images."""
    shares = np.bincount(answers, minlength=len(classes)) / len(answers)
    absent = [
        name for name, share in zip(classes, shares, strict=True) if share < least_present(len(classes))
    ]
    return {
        "images": len(answers),
        "shares": {classes[index]: float(shares[index]) for index in np.argsort(-shares, kind="stable")},
        "absent": absent if len(answers) >= _FEWEST_A_CLASS * len(classes) else None,
    }
