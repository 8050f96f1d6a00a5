"""Reads from the training images what the options leave open. Each pick comes with its reason."""

import itertools
from collections.abc import Iterable

import numpy as np
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from components.data.splits import ranks
from components.data.store import Picks, Subset
from models.spec import stem_for

_MOST_IMAGES, _MOST_CLASSES, _FEWEST_IMAGES = 2000, 50, 20
_FOLDS = StratifiedKFold(3)
_SIDE, _CELLS, _ORIENTATIONS = 32, 4, 8
_TELLS_MIRRORS = 0.7  # catalog photographs, whose objects tend to face one way, reach 0.65
_PAIR_BY_COLOR, _PAIR_BY_SHAPE = 0.95, 0.7
_COLOR_SUFFICES = 2 / 3  # of the way from chance to perfect; repeated shots of an object reach half


def image_size(sides: Iterable[np.ndarray | list[float]]) -> tuple[int, str]:
    """The size that suits the coarser domain, given the sides of each domain's images."""
    side = min((float(np.median(each)) for each in sides if len(each)), default=0.0)
    size = 16 if side < 24 else 32 if side < 96 else 128
    return size, f"the coarser domain's images are typically {side:.0f} px a side"


def pick(source: Subset, size: int, color_matters: bool | None = None) -> tuple[Picks, dict[str, str]]:
    """The picks for a source's labeled training images, and the reasons by the picks' names."""
    images, labels = _sample(source)
    if len(labels) < _FEWEST_IMAGES or len(set(labels)) < 2:
        flip, color = ((careful, "there are too few images to tell") for careful in (False, True))
    else:
        with threadpool_limits(1):  # on so little work, threads only wait for one another
            flip, color = _flip(images, labels), _color_matters(images, labels)
    if color_matters is not None:
        color = color_matters, "--ingest_color_matters says so"
    stem = stem_for(size)
    reasons = {
        "stem": f"it suits {size} px",
        "flip": flip[1],
        "color_matters": color[1],
        "cutout": "the images are like photographs" if flip[0] else "a larger hole could hide a symbol",
    }
    return Picks(stem, flip[0], color[0], 0.25 if flip[0] else 0.125), reasons


def _sample(source: Subset) -> tuple[np.ndarray, np.ndarray]:
    """Small images in 0 to 1, drawn evenly from the largest classes. Stored rows are in no order already."""
    names, sizes = np.unique(source.labels, return_counts=True)
    order = np.argsort(-sizes, kind="stable")[:_MOST_CLASSES]
    source = source[np.isin(source.labels, names[order][sizes[order] >= _FOLDS.n_splits])]
    source = source[np.argsort(ranks(source.labels), kind="stable")[:_MOST_IMAGES]]
    images = np.empty((len(source), _SIDE, _SIDE, 3), np.float32)
    for index in range(len(source)):
        small = Image.fromarray(source.take(index)).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
        images[index] = np.asarray(small)
    images /= 255
    return images, source.labels


def _classifier(strength: float) -> Pipeline:
    return make_pipeline(
        StandardScaler(), LogisticRegression(C=strength, class_weight="balanced", max_iter=1000)
    )


def _flip(images: np.ndarray, labels: np.ndarray) -> tuple[bool, str]:
    plain, mirrored = _edges(images), _edges(images[:, :, ::-1])
    told, right, right_mirrored = np.zeros((3, len(labels)))
    for fit, held in _FOLDS.split(plain, labels):
        side = _classifier(0.01).fit(np.concatenate([plain[fit], mirrored[fit]]), np.repeat([1, 0], len(fit)))
        told[held] = (side.predict(plain[held]) + 1 - side.predict(mirrored[held])) / 2
        kind = _classifier(0.01).fit(plain[fit], labels[fit])
        right[held] = kind.predict(plain[held]) == labels[held]
        right_mirrored[held] = kind.predict(mirrored[held]) == labels[held]
    score = f"a simple classifier tells {told.mean():.0%} of source images from their mirror images"
    if told.mean() > _TELLS_MIRRORS:
        return False, score
    # Left and right arrows pass that test, as each is the other's mirror image.
    for label in np.unique(labels):
        before, after = right[labels == label], right_mirrored[labels == label]
        lost = before.sum() - after.sum()
        if lost > 0.6 * len(before) and lost > 3 * np.sqrt(np.count_nonzero(before != after)):
            return False, "mirroring turns one class into another"
    return True, f"{score} (chance is 50%)"


def _edges(images: np.ndarray) -> np.ndarray:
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


def _color_matters(images: np.ndarray, labels: np.ndarray) -> tuple[bool, str]:
    values = images.reshape(len(images), -1, 3)
    statistics = np.concatenate([values.mean(1), *np.quantile(values, (0.02, 0.5, 0.98), axis=1)], axis=1)
    by_color, by_shape = (
        cross_val_predict(_classifier(strength), features, labels, cv=_FOLDS, method="predict_proba")
        for strength, features in ((1, statistics), (0.01, _edges(images)))
    )
    labels = np.unique(labels, return_inverse=True)[1]
    for pair in map(list, itertools.combinations(range(labels.max() + 1), 2)):
        rows = np.isin(labels, pair)
        color, shape = (
            np.mean(each[rows][:, pair].argmax(1) == (labels[rows] == pair[1]))
            for each in (by_color, by_shape)
        )
        if rows.sum() >= _FEWEST_IMAGES and color >= _PAIR_BY_COLOR and shape <= _PAIR_BY_SHAPE:
            return (
                True,
                f"color tells two of the classes apart ({color:.0%}) and shape does not ({shape:.0%})",
            )
    score = balanced_accuracy_score(labels, by_color.argmax(1))
    chance = 1 / len(set(labels))
    reason = f"color and brightness alone classify {score:.0%} of the source (chance is {chance:.0%})"
    return bool(score >= chance + _COLOR_SUFFICES * (1 - chance)), reason
