"""Notices adaptation that has wrecked the model, without target labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_FEWEST_IMAGES = 20
_ONE_CLASS = 0.9
_FALL = 0.15
_STATISTICS_FALL = 0.07  # sound runs on digits and photographs lose up to 0.04, ruined ones 0.1 and more
_CURE = "Lower --retrain_adaptation_strength, or try --retrain_adaptation=batch_norm."


def warnings(
    curves: Sequence[dict[str, Any]], predicted: np.ndarray, classes: Sequence[str], adapted: bool
) -> list[str]:
    """`predicted` holds the final model's classes for images of the domain that it is for."""
    found, cure = [], _CURE if adapted else "Train for longer, or change --retrain_learning_rate."
    counts = np.bincount(predicted, minlength=1)
    if len(predicted) >= _FEWEST_IMAGES and counts.max() >= _ONE_CLASS * len(predicted):
        found.append(
            f"The model may have collapsed: it calls {counts.max() / len(predicted):.0%} of the images "
            f"{classes[int(counts.argmax())]!r}. Unless that is true of the data: {cure}"
        )
    accuracy = [line["source_accuracy"] for line in curves if "source_accuracy" in line]
    if len(accuracy) >= 6:
        smooth = np.convolve(accuracy, np.ones(3) / 3, "valid")
        if smooth[-1] < smooth.max() - _FALL:
            found.append(
                f"Training may have collapsed: source accuracy fell from {smooth.max():.0%} "
                f"to {smooth[-1]:.0%}. {cure}"
            )
    return found


def statistics_warnings(own: float, shipped: float) -> list[str]:
    """Source accuracy with the source's batch norm statistics, and with the target's.

    Another mix of classes shifts the statistics, and whole classes of the target can then be misnamed.
    """
    if own - shipped < _STATISTICS_FALL:
        return []
    return [
        f"With the target's batch norm statistics, source accuracy falls from {own:.0%} to {shipped:.0%}. "
        "That is harmless if the domains only look very different. If the target lacks some of the source's "
        "classes, name the others in --target_classes, or use --retrain_adaptation=anchored."
    ]
