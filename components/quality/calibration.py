"""A temperature that makes probabilities mean what they say, and figures of how far they do."""

from collections.abc import Collection
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from components.quality.metrics import Predictions, interval
from components.quality.proof import Tally

FEWEST_LABELS = 50
THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_TEMPERATURES = 0.2, 20.0
_BINS = 10


def confidence(logits: np.ndarray, temperature: float) -> np.ndarray:
    return softmax(logits.astype(float) / temperature, 1).max(1)


def fitted_to_labels(logits: np.ndarray, labels: np.ndarray) -> float:
    """The most likely temperature. As in Platt's scaling, a mistake is assumed, or none would give 0."""
    logits, doubt = logits.astype(float), 1 / (len(labels) + 2)

    def loss(temperature: float) -> float:
        logs = log_softmax(logits / temperature, 1)
        return -((1 - doubt) * logs[np.arange(len(labels)), labels] + doubt * logs.mean(1)).mean()

    found = minimize_scalar(lambda x: loss(np.exp(x)), bounds=np.log(_TEMPERATURES), method="bounded")
    return float(f"{np.exp(found.x):.3g}")


def error(predictions: Predictions) -> float | None:
    """The expected calibration error: the mean gap between confidence and accuracy, over even bins."""
    scored = predictions.scored
    if not scored.any():
        return None
    sure, right = predictions.confidence[scored], predictions.right[scored]
    bins = np.minimum((sure * _BINS).astype(int), _BINS - 1)
    return float(np.abs(np.bincount(bins, sure - right)).sum() / len(sure))


def coverage(predictions: Predictions, required: Collection[int] = ()) -> list[dict[str, Any]]:
    """For each threshold, the share of the images that `predict` gives a class, and the accuracy on those.

    A class whose recall is `required` is given at any probability.
    """
    rows, spared = [], np.isin(predictions.predicted, list(required))
    for threshold in THRESHOLDS if len(predictions.labels) else ():
        kept = ((predictions.confidence >= threshold) | spared) & (predictions.predicted >= 0)
        tally = Tally.of(
            *(each[kept & predictions.scored] for each in (predictions.right, predictions.groups))
        )
        rows.append(
            {
                "threshold": threshold,
                "coverage": float(kept.mean()),
                "accuracy": tally.share if tally.count else None,
                "interval": interval(tally),
                "count": tally.count,
            }
        )
    return rows


def figures(predictions: Predictions, required: Collection[int]) -> dict[str, Any]:
    """The score, with how often each answer is given and how far its probability can be trusted."""
    return {
        **predictions.score(),
        "images": len(predictions.labels),
        "predicted": predictions.answers(),
        "calibration_error": error(predictions),
        "coverage": coverage(predictions, required),
    }
