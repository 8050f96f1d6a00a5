"""Cheap classifiers on hand-made features, with which a run finds out what its data is like."""

import numpy as np
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from components.data.store import Subset

FEWEST_IMAGES = 20
FOLDS = StratifiedKFold(3)
_MOST_CLASSES = 50
_SIDE, _CELLS, _ORIENTATIONS = 32, 4, 8


def sample(labeled: Subset, most: int) -> Subset:
    """Images drawn evenly from the largest classes; none where they are too few to cross-validate."""
    names, sizes = np.unique(labeled.labels, return_counts=True)
    order = np.argsort(-sizes, kind="stable")[:_MOST_CLASSES]
    chosen = labeled[np.isin(labeled.labels, names[order][sizes[order] >= FOLDS.n_splits])].evenly(most)
    return chosen if len(chosen) >= FEWEST_IMAGES and len(set(chosen.labels)) > 1 else chosen[:0]


def thumbnails(subset: Subset) -> np.ndarray:
    """Small images in 0 to 1."""
    images = np.empty((len(subset), _SIDE, _SIDE, 3), np.float32)
    for index in range(len(subset)):
        small = Image.fromarray(subset.take(index)).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
        images[index] = np.asarray(small)
    images /= 255
    return images


def classifier(strength: float) -> Pipeline:
    return make_pipeline(
        StandardScaler(), LogisticRegression(C=strength, class_weight="balanced", max_iter=1000)
    )


def edges(images: np.ndarray) -> np.ndarray:
    """Histograms of gradient orientation on a coarse grid. Light on dark gives the same as dark on light."""
    down, across = np.gradient(images.mean(3), axis=(1, 2))
    strength, angle = np.hypot(down, across), np.arctan2(down, across)
    cells = (len(images), _CELLS, _SIDE // _CELLS, _CELLS, _SIDE // _CELLS)
    bins = [
        (strength * np.cos(angle - np.float32(center)) ** 16).reshape(cells).sum((2, 4))
        for center in np.arange(_ORIENTATIONS) * np.pi / _ORIENTATIONS
    ]
    histograms = np.stack(bins, -1).reshape(len(images), -1)
    return np.sqrt(histograms / (histograms.sum(1, keepdims=True) + 1e-6))


def colors(images: np.ndarray) -> np.ndarray:
    """Each channel's mean, median and extremes."""
    values = images.reshape(len(images), -1, 3)
    return np.concatenate([values.mean(1), *np.quantile(values, (0.02, 0.5, 0.98), axis=1)], axis=1)
