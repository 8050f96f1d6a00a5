"""Which images are like the training images: a Gaussian on the model's features, and a least contrast."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from components.data import splits
from export.decision import MOST_AXES, Decision

FEWEST_IMAGES = 20
SHARE = 0.02  # of the target's own images may get no class
_QUANTILE = 0.99
_WIDE = 256  # features. Among fewer, any direction is a usual one, and distances have a long tail
_MARGIN, _NARROW_MARGIN = 0.25, 1  # in units of the way from the median to that quantile
_FOLDS, _ENOUGH_HELD_OUT = 4, 100
_MOST_CONTRAST = 8  # of a blank, in gray levels


def fitted(
    domains: Sequence[np.ndarray],
    groups: np.ndarray,
    held_out: np.ndarray,
    contrasts: np.ndarray,
    classes: int,
) -> Decision:
    """`domains` are the features of training images in these `groups`, and `held_out` those of others."""
    x = np.concatenate(domains, dtype=float)
    plain = Decision.plain(x.shape[1], classes)
    if min(*map(len, domains), len(set(groups))) < FEWEST_IMAGES:
        return plain
    folds, found = splits.folds(np.zeros(len(x)), groups, _FOLDS), np.empty((len(x), 2))
    with threadpool_limits(1):  # so that the result does not depend on the thread count
        for fold in range(_FOLDS):
            found[folds == fold] = _measured(_gaussian(plain, x[folds != fold]), x[folds == fold])
        whole = _gaussian(plain, x)
        parts = np.split(found, np.cumsum(list(map(len, domains)))[:-1])
        # A network that was trained on its features finds new images less familiar than those.
        parts += [_measured(whole, held_out)] * (len(held_out) >= _ENOUGH_HELD_OUT)
    middles, edges = np.stack([np.quantile(each, (0.5, _QUANTILE), 0) for each in parts], 1)
    wide = x.shape[1] >= _WIDE
    reach = (edges + (_MARGIN if wide else _NARROW_MARGIN) * (edges - middles))[:, 0].max() ** 2 + 1e-6
    left = float(edges[:, 1].max()) if wide else plain.most_left
    least = min(np.quantile(contrasts, 1 - _QUANTILE) / 2, _MOST_CONTRAST)
    return dataclasses.replace(whole, reach=float(reach), least_contrast=float(least), most_left=left)


def _measured(decision: Decision, x: np.ndarray) -> np.ndarray:
    """Each image's distance, and the share of its square that the shortening leaves."""
    distances = decision.distances(x)
    return np.stack([np.sqrt(distances), distances / (((x - decision.center) ** 2).sum(1) + 1e-12)], 1)


def _gaussian(plain: Decision, x: np.ndarray) -> Decision:
    """Probabilistic PCA: a variance for each main axis, and one for all other directions."""
    center, count = x.mean(0), max(1, min(MOST_AXES, len(x) // 4, x.shape[1] // 2))
    _, lengths, axes = randomized_svd(x - center, count, random_state=0)
    variances = lengths**2 / len(x) + 1e-12
    rest = max(x.var(0).sum() - variances.sum(), 1e-4 * variances.sum()) / max(1, x.shape[1] - count)
    shortened = 1 - np.sqrt(np.minimum(rest / variances, 1))
    return dataclasses.replace(plain, center=center, axes=axes.T * np.sqrt(shortened))
