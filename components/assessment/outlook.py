"""How good a model would be with the labels so far, and whether more of them still help.

Picked images are the hard ones, so the share of them that is right says little. But they show how often an
answer of a given confidence is right, and the confidence is known for every image.
"""

import numpy as np
from scipy.special import expit, log_expit, logit, softmax
from scipy.stats import norm

from components.assessment.powered import Range

LAST = 20  # labels
_STILL = 0.02  # of the answers
_OFFSET, _SLOPE = (0.5, 1.0), (1.0, 0.3)  # the prior's mean and deviation, on the confidence's logit
_UNSEEN = 0.4  # the deviation of what no label shows, in logits
_DRAWS, _QUANTILES = 4000, 200


def accuracy(pool: np.ndarray, probabilities: np.ndarray, labels: np.ndarray) -> Range:
    """Over the `pool`, with a 90% range. The `probabilities` were found without their `labels`."""
    rng = np.random.default_rng(0)
    offsets, slopes, unseen = (norm(*each).rvs((_DRAWS, 1), rng) for each in (_OFFSET, _SLOPE, (0, _UNSEEN)))
    signs = np.where(probabilities.argmax(1) == labels, 1, -1)
    weights = softmax(log_expit(signs * (offsets + slopes * _score(probabilities))).sum(1))
    typical = np.quantile(_score(pool), (np.arange(_QUANTILES) + 0.5) / _QUANTILES)
    found = expit(offsets + unseen + slopes * typical).mean(1)
    return Range(*map(float, np.quantile(found, (0.5, 0.05, 0.95), weights=weights, method="inverted_cdf")))


def said(found: Range, last: int, changed: float) -> str:
    """`changed` is the share of all answers that the `last` labels have changed."""
    text = f"The model would now be right on about {found.accuracy:.0%} ({found})."
    if last < LAST:
        return text
    helps = "more labels have stopped helping" if changed < _STILL else "more labels may still help"
    return f"{text} The last {last} labels changed {changed:.0%} of its answers: {helps}."


def _score(probabilities: np.ndarray) -> np.ndarray:
    return logit(probabilities.max(1, initial=0).clip(0.01, 0.99))
