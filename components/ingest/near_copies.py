"""Finds images that are nearly the same, by their names or their pixels, so that they count as one."""

import re
from collections.abc import Collection, Sequence
from pathlib import PurePath

import numpy as np
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from components.core.chunks import chunks
from components.data.classes import class_key
from components.data.splits import TRAIN
from components.data.store import SPLITS

SIDE = 12  # of a thumbnail
_SMALLEST_SIDE = 32  # px; smaller images, such as digits, can be this alike by chance
_MOST_DIFFERENCE = 0.05  # in deviations of the image
# Shares of the images. A larger group could take a whole class out of training.
MOST_BY_PIXELS, _MOST_BY_NAME = 0.1, 0.25
_MOST_IN_A_SCENE = 0.5  # more is what a fixed camera's images have in common
_HASHES, _CHUNK = 4, 4096
_COPY = re.compile(
    r"(?:(?:[-_.](?:mp4|avi|mov)-\d+)?_(?:jpe?g|png|bmp|webp|tiff?)\.rf\.[0-9a-z]{32}"
    r"|[-_ .]+(?:frame|aug|augmented|crop|tile|patch|slice)[-_ ]?\d+)+$",
    re.IGNORECASE,
)


def thumbnail(image: Image.Image) -> np.ndarray:
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BOX)).ravel()


def by_name(paths: Sequence[str], classes: Collection[str]) -> np.ndarray:
    """A number for each image, or -1. Roboflow's copies and a clip's frames are named after their origin.

    `classes` are by their keys: in `cat_crop_1.jpg`, the name is no origin's.
    """
    files = list(map(PurePath, paths))
    keys = [(file.parent.name, _COPY.sub("", file.stem)) for file in files]
    derived = {key for file, key in zip(files, keys, strict=True) if key[1] not in (file.stem, "")}
    numbers = {key: at for at, key in enumerate(sorted(derived)) if class_key(key[1]) not in classes}
    return unless_large(np.array([numbers.get(key, -1) for key in keys]), _MOST_BY_NAME)


def within(groups: np.ndarray, splits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, int]:
    """The groups cut along the data's own `splits`, and how many held-out images had a near copy in training.

    A group that holds most of a class by `labels` is that class's look, and is dropped.
    """
    _, pairs, sizes = np.unique([groups, labels], return_inverse=True, return_counts=True, axis=1)
    typical = (labels >= 0) & (2 * sizes[pairs] > np.bincount(labels + 1)[labels + 1])
    groups = np.where(np.isin(groups, groups[typical]), -1, groups)
    leaked = (groups >= 0) & (splits != TRAIN) & np.isin(groups, groups[splits == TRAIN])
    return np.where(groups < 0, -1, len(SPLITS) * groups + splits), int(leaked.sum())


def by_pixels(thumbnails: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """A number for each image, or -1. Neighbors in the order of a random hash are compared."""
    rows, rng = np.flatnonzero(sides >= _SMALLEST_SIDE), np.random.default_rng(0)
    if len(rows) < 2:
        return np.full(len(sides), -1)
    mean, links = thumbnails.mean(0, np.float32), []
    for _ in range(_HASHES):
        planes = rng.standard_normal((len(mean), 64), np.float32)
        bits = np.concatenate([(thumbnails[each] - mean) @ planes > 0 for each in chunks(rows, _CHUNK)])
        order = rows[np.argsort(np.packbits(bits, 1).view(">u8")[:, 0], kind="stable")]
        for pairs in chunks(np.stack([order[:-1], order[1:]], 1), _CHUNK):
            one, other = thumbnails[pairs.T].reshape(2, len(pairs), -1, 3).astype(np.float32)
            close = ((one - other) ** 2).mean((1, 2)) < _MOST_DIFFERENCE**2 * one.var(1).mean(1)
            links.append(pairs[close])
    starts, ends = np.concatenate(links).T
    return unless_large(connected(starts, ends, len(sides)), _MOST_IN_A_SCENE)


def connected(starts: np.ndarray, ends: np.ndarray, nodes: int) -> np.ndarray:
    """A number for each node, which it shares with all that these links lead to."""
    graph = coo_array((np.ones(len(starts)), (starts, ends)), (nodes, nodes))
    return connected_components(graph, directed=False)[1]


def unless_large(groups: np.ndarray, share: float) -> np.ndarray:
    sizes = np.bincount(groups + 1)[groups + 1]
    return np.where((sizes > 1) & (sizes <= share * len(groups)), groups, -1)
