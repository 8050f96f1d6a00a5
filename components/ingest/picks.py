"""Reads from the training images what the options leave open. Each pick comes with its reason."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import cross_val_predict
from threadpoolctl import threadpool_limits

from components.core.records import Picks
from components.core.sizes import Size, scaled, shape_of, side_of, spelled
from components.data.probes import FEWEST_IMAGES, FOLDS, classifier, colors, edges, sample, thumbnails
from components.data.store import Subset
from models.spec import stem_for

PRETRAINED_SIZE = 224  # even for small images: at half that size a teacher can lose a third of its accuracy
PHOTOGRAPH_SIDE, _TINY_SIDE = 96, 24
_NEARLY_SQUARE, _LONGEST = 1.2, 8  # the longer side over the shorter
_INSPECTED = 300  # px. An input with a longer side is of long parts, or needs its details
_MOST_IMAGES = 2000
_TELLS_MIRRORS = 0.7  # catalog photographs, whose objects tend to face one way, reach 0.65
_PAIR_BY_COLOR, _PAIR_BY_SHAPE = 0.95, 0.7
_COLOR_SUFFICES = 2 / 3  # of the way from chance to perfect; repeated shots of an object reach half


def typical(shapes: Iterable[np.ndarray]) -> tuple[float, Size]:
    """The side of the coarser domain, and proportions, given each domain's heights and widths.

    Those are the squarest that any tenth of a domain has, so a mix of portraits and landscapes is square.
    """
    logs = [np.log(each) for each in shapes if len(each)] or [np.zeros((1, 2))]
    ratios = [np.quantile(each @ (1, -1), (0.1, 0.9)) for each in logs]
    ratio = np.exp(np.clip(0, np.min(ratios), np.max(ratios))).clip(1 / _LONGEST, _LONGEST)
    side = round(min(np.exp(np.median(each.mean(1))) for each in logs), 3)
    return side, (round(1000 * ratio), 1000) if max(ratio, 1 / ratio) > _NEARLY_SQUARE else 1000


def image_size(side: float, like: Size) -> tuple[Size, str]:
    size = scaled(like, 16 if side < _TINY_SIDE else 32 if side < PHOTOGRAPH_SIDE else 128)
    shape = ", and nearly all have such proportions" * isinstance(size, tuple)
    return size, f"the coarser domain's images are typically {side:.0f} px a side{shape}"


def pick(
    source: Subset, sizes: Sequence[Size], color_matters: bool | None = None
) -> tuple[Picks, dict[str, str]]:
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
    stem, size = stem_for(side_of(sizes[0])), spelled(sizes[0])
    if max(max(shape_of(each)) for each in sizes) > _INSPECTED:
        cutout = 0.0, "a hole or a crop could hide a defect"
    elif flip[0]:
        cutout = 0.25, "the images are like photographs"
    else:
        cutout = 0.125, "a larger hole could hide a symbol"
    reasons = {"stem": f"it suits {size} px", "flip": flip[1], "color_matters": color[1], "cutout": cutout[1]}
    return Picks(stem, flip[0], color[0], cutout[0]), reasons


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
