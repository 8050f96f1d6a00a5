"""Reads from the training images what the options leave open. Each pick comes with its reason."""

import itertools
from collections.abc import Iterable

import numpy as np
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import cross_val_predict
from threadpoolctl import threadpool_limits

from components.core.records import Picks
from components.data.probes import (
    FEWEST_IMAGES,
    FOLDS,
    classifier,
    colors,
    edges,
    sample,
    thumbnails,
)
from components.data.store import Subset
from models.spec import stem_for

PRETRAINED_SIZE = 224  # even for small images: at half that size a teacher can lose a third of its accuracy
PHOTOGRAPH_SIDE, _TINY_SIDE = 96, 24
_MOST_IMAGES = 2000
_TELLS_MIRRORS = 0.7  # catalog photographs, whose objects tend to face one way, reach 0.65
_PAIR_BY_COLOR, _PAIR_BY_SHAPE = 0.95, 0.7
_COLOR_SUFFICES = 2 / 3  # of the way from chance to perfect; repeated shots of an object reach half


def typical_side(sides: Iterable[np.ndarray | list[float]]) -> float:
    """Of the coarser domain, given the sides of each domain's images."""
    return min((float(np.median(each)) for each in sides if len(each)), default=0.0)


def image_size(side: float) -> tuple[int, str]:
    size = 16 if side < _TINY_SIDE else 32 if side < PHOTOGRAPH_SIDE else 128
    return size, f"the coarser domain's images are typically {side:.0f} px a side"


def pick(source: Subset, size: int, color_matters: bool | None = None) -> tuple[Picks, dict[str, str]]:
    """The picks for a source's labeled training images, and the reasons by the picks' names."""
    chosen = sample(source, _MOST_IMAGES)
    images, labels = thumbnails(chosen), chosen.labels
    if not chosen:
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


def _flip(images: np.ndarray, labels: np.ndarray) -> tuple[bool, str]:
    plain, mirrored = edges(images), edges(images[:, :, ::-1])
    told, right, right_mirrored = np.zeros((3, len(labels)))
    for fit, held in FOLDS.split(plain, labels):
        side = classifier(0.01).fit(np.concatenate([plain[fit], mirrored[fit]]), np.repeat([1, 0], len(fit)))
        told[held] = (side.predict(plain[held]) + 1 - side.predict(mirrored[held])) / 2
        kind = classifier(0.01).fit(plain[fit], labels[fit])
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


def _color_matters(images: np.ndarray, labels: np.ndarray) -> tuple[bool, str]:
    by_color, by_shape = (
        cross_val_predict(classifier(strength), features, labels, cv=FOLDS, method="predict_proba")
        for strength, features in ((1, colors(images)), (0.01, edges(images)))
    )
    labels = np.unique(labels, return_inverse=True)[1]
    for pair in map(list, itertools.combinations(range(labels.max() + 1), 2)):
        rows = np.isin(labels, pair)
        color, shape = (
            np.mean(each[rows][:, pair].argmax(1) == (labels[rows] == pair[1]))
            for each in (by_color, by_shape)
        )
        if rows.sum() >= FEWEST_IMAGES and color >= _PAIR_BY_COLOR and shape <= _PAIR_BY_SHAPE:
            return (
                True,
                f"color tells two of the classes apart ({color:.0%}) and shape does not ({shape:.0%})",
            )
    score = balanced_accuracy_score(labels, by_color.argmax(1))
    chance = 1 / len(set(labels))
    reason = f"color and brightness alone classify {score:.0%} of the source (chance is {chance:.0%})"
    return bool(score >= chance + _COLOR_SUFFICES * (1 - chance)), reason
