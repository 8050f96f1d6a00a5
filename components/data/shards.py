"""Rows that lie in files which are written once, so that the versions of a run share them by hard links.

An index has each row's shard, and its start and stop there. An update links its parent's shards, and adds
one for what is new.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from components.core.sizes import shape_of
from components.data.decoding.images import Preprocessing, load_image

INDEX = "index.npy"
FILES = 0  # in place of a height: the shard holds image files, end to end

Shard = Mapping[int, Path]  # its fitted images, by their height


def whole(count: int) -> np.ndarray:
    """The index of one shard whose rows are in order."""
    return np.stack([np.zeros(count, int), np.arange(count), np.arange(count) + 1], 1)


@dataclasses.dataclass(frozen=True)
class Rows:
    """Reads like one array."""

    shards: Sequence[np.ndarray]
    index: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.index), *self.shards[0].shape[1:]

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, key: Any) -> np.ndarray:
        rows, *rest = key if isinstance(key, tuple) else (key,)
        places, sample = self.index[rows], self.shards[0][:0, *rest]
        found = np.empty((*places.shape[:-1], *sample.shape[1:]), sample.dtype)
        for number in np.unique(places[..., 0]):
            own = places[..., 0] == number
            found[own] = self.shards[number][places[own][:, 1], *rest]
        return found


class Images:
    """Reads like one uint8 array of fitted images. A size that is not stored is made as `predict` would."""

    def __init__(self, shards: Sequence[Shard], index: np.ndarray, steps: Preprocessing) -> None:
        self.shape = (len(index), *shape_of(steps.resize), 3)
        self._shards = [np.load(each.get(self.shape[1]) or each[max(each)], "r") for each in shards]
        self._index = index
        self._steps = steps

    def __len__(self) -> int:
        return len(self._index)

    def __getitem__(self, rows: Any) -> np.ndarray:
        places = self._index[rows]
        images = [self._fitted(*place) for place in places.reshape(-1, 3).tolist()]
        return np.array(images, np.uint8).reshape(*places.shape[:-1], *self.shape[1:])

    def _fitted(self, number: int, start: int, stop: int) -> np.ndarray:
        if (shard := self._shards[number]).ndim == 1:
            return load_image(shard[start:stop].tobytes(), self._steps)
        stored = shard[start]
        return stored if stored.shape == self.shape[1:] else self._steps.fitted(Image.fromarray(stored))


def path_of(folder: Path, number: int, side: int) -> Path:
    return folder / f"shard_{number}_{side}.npy"


def images_in(folder: Path) -> tuple[list[Shard], np.ndarray]:
    """A domain's shards and index. Without an index, `images*.npy` have all rows in order."""
    if not (folder / INDEX).exists():
        arrays = {path: np.load(path, "r") for path in sorted(folder.glob("images*.npy"))}
        return [{x.shape[1]: path for path, x in arrays.items()}], whole(len(arrays[folder / "images.npy"]))
    found: dict[int, dict[int, Path]] = {}
    for path in folder.glob("shard_*.npy"):
        number, side = map(int, path.stem.split("_")[1:])
        found.setdefault(number, {})[side] = path
    return [found[number] for number in sorted(found)], np.load(folder / INDEX)
