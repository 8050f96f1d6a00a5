"""Which images are most worth a label: k-means, weighted by doubt (CLUE; Prabhu et al., 2021)."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

_POWER, _FEW = 4, 10  # of the doubt, for so many picks. More would all be of one kind of doubt
_DIMENSIONS = 64
_LEAST_WEIGHT = 1e-9  # where the model doubts too few, the rest are only varied


def condensed(features: np.ndarray) -> np.ndarray:
    """In few dimensions, k-means takes a fraction of a second."""
    return PCA(min(_DIMENSIONS, *features.shape), svd_solver="randomized", random_state=0).fit_transform(
        features
    )


def doubtful_and_varied(features: np.ndarray, probabilities: np.ndarray, count: int, seed: int) -> list[int]:
    """Positions, the weightiest cluster's first."""
    if not count:
        return []
    second, first = np.sort(probabilities.astype(float), 1)[:, -2:].T
    doubt = (1 - first + second).clip(0)  # rounding takes a sure answer past 1
    weights = doubt ** np.clip(_POWER * _FEW / count, 1, _POWER) + _LEAST_WEIGHT
    x = normalize(features - features.mean(0))
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        clusters = KMeans(count, n_init=1, max_iter=30, random_state=seed).fit(x, sample_weight=weights)
    picked: list[int] = []
    for cluster in np.argsort(-np.bincount(clusters.labels_, weights, count), kind="stable"):
        distances = np.linalg.norm(x - clusters.cluster_centers_[cluster], axis=1)
        distances[picked] = np.inf
        picked.append(int(distances.argmin()))
    return picked
