"""Reads a NumPy `.npz` file, without ever unpickling."""

import math
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from components.core.errors import InputError
from components.data.classes import hides_labels
from components.data.decoding import pixels
from components.data.decoding.rasters import Raster
from components.data.readers.listing import Entry, Listing, Location
from components.data.tables import cells
from components.data.tables.names import MISSING, SPLIT_NAMES, UNLABELED_NAMES

_ROLES = {
    **dict.fromkeys(("x", "images", "image", "imgs", "data", "arr0"), "images"),
    **dict.fromkeys(("y", "labels", "label", "targets", "target", "arr1"), "labels"),
    **dict.fromkeys(("classes", "classnames", "labelnames", "targetnames"), "names"),
}
_CHANNELS = (1, 3, 4)
_NARROWEST = 8  # px
_BLOCK = 1 << 20  # values scanned at a time


def read(location: Location) -> Listing:
    keys, arrays, warnings = _unpack(location)
    splits = [split for role, split in keys if role == "images"]
    images = {split: _channels_last(keys["images", split], arrays["images", split]) for split in splits}
    labels = {
        split: _labels(keys["labels", split], arrays["labels", split], len(images[split]))
        for split in splits
        if ("labels", split) in keys
    }
    names = _class_names(labels, arrays.get(("names", None)), warnings)
    if location.wants_labels and ("names", None) not in arrays:
        cells.check_classes(set(names.values()), sum(map(len, images.values())))
    tones = _tones(images)

    def entries() -> Iterator[Entry]:
        for split, array in images.items():
            for index, values in enumerate(array):
                label = names.get(labels[split][index]) if split in labels else None
                content = Raster.of(values, file_range=tones[split])
                path = f"{location.path}:{keys['images', split]}[{index}]"
                yield Entry(path, content, label, SPLIT_NAMES.get(split or ""))

    return Listing(sum(map(len, images.values())), frozenset(names.values()), entries, tuple(warnings))


Slot = tuple[str, str | None]  # a role, and a split's name


def _slot(key: str) -> Slot | None:
    """What `x_train`, `trainX` or `test_labels` holds."""
    plain = re.sub(r"[\W_]", "", key.lower())
    for split in (None, *SPLIT_NAMES, *UNLABELED_NAMES):
        for rest in (plain.removeprefix(split or ""), plain.removesuffix(split or "")):
            if rest in _ROLES:
                return _ROLES[rest], SPLIT_NAMES.get(split or "", split)
    return None


def _unpack(location: Location) -> tuple[dict[Slot, str], dict[Slot, np.ndarray], list[str]]:
    """Maps the arrays from copies on disk, since a member of a zip file can only be loaded whole."""
    keys: dict[Slot, str] = {}
    arrays, unused = {}, []
    try:
        with zipfile.ZipFile(location.path) as archive:
            members = {name.removesuffix(".npy"): name for name in archive.namelist()}
            for key, member in members.items():
                slot = _slot(key) or (("images", None) if len(members) == 1 else None)
                if slot is None:
                    unused.append(key)
                elif slot in keys:
                    raise InputError(f"both {keys[slot]} and {key} could be the {slot[0]}. Keep one.")
                elif location.labeled or slot[0] == "images":
                    keys[slot] = key
                    copy = location.scratch / f"{len(keys)}.npy"
                    with archive.open(member) as packed, copy.open("wb") as file:
                        shutil.copyfileobj(packed, file)
                    arrays[slot] = _mapped(key, copy)
    except (zipfile.BadZipFile, zlib.error, EOFError, PermissionError) as error:
        raise InputError(
            f"it is not a readable .npz file ({error}). Save it again with numpy.savez."
        ) from None
    orphans = any(role == "labels" and ("images", split) not in keys for role, split in keys)
    if orphans or not any(role == "images" for role, _ in keys):
        raise InputError(
            f"its arrays are named {', '.join(members) or 'nothing'}. Name them x_train and y_train, with "
            "x_test and y_test if there is a test split; or x and y."
        )
    return keys, arrays, [f"these arrays are not used: {', '.join(unused)}."] if unused else []


def _mapped(key: str, path: Path) -> np.ndarray:
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except ValueError as error:
        raise InputError(
            f"{key} is not a plain array ({error}). Python objects are never unpickled: save images as one "
            "array of numbers, and names with .astype(str)."
        ) from None


def _channels_last(key: str, array: np.ndarray) -> np.ndarray:
    shape = array.shape
    if array.dtype.kind in "buif" and all(shape[1:]):
        if array.ndim == 2 and (side := math.isqrt(shape[1])) ** 2 == shape[1]:
            return array.reshape(len(array), side, side)
        if array.ndim == 3 and shape[2] in _CHANNELS and min(shape[:2]) >= _NARROWEST:
            raise InputError(
                f"{key} has shape {shape}, which is one image. Give [count, height, width, channels]."
            )
        if array.ndim == 3 or (array.ndim == 4 and shape[3] in _CHANNELS):
            return array
        if array.ndim == 4 and shape[1] in _CHANNELS:
            return array.transpose(0, 2, 3, 1)
        if array.ndim == 4 and min(shape[1], shape[3]) < shape[2]:  # bands, which the decoder picks from
            return array if shape[3] < shape[1] else array.transpose(0, 2, 3, 1)
    raise InputError(
        f"{key} has shape {shape} and type {array.dtype}. Images must be numbers, shaped [count, height, "
        "width] or with their channels first or last."
    )


def _labels(key: str, array: np.ndarray, count: int) -> list[int | str | None]:
    if array.shape == (1, count):
        array = array[0]
    if array.ndim not in (1, 2) or len(array) != count:
        raise InputError(f"{key} has shape {array.shape}, for {count} images. Give one label for each.")
    if array.ndim == 2 and array.shape[1] != 1:
        if array.dtype.kind not in "buif" or not np.isin(array, (0, 1)).all() or (array.sum(1) > 1).any():
            raise InputError(f"{key} is not one-hot. Give each image one class.")
        cells.check_zeros(int((~array.any(1)).sum()), count, "the class number -1")
        return [int(row.argmax()) if row.any() else None for row in array]
    values = _values(array)
    if array.dtype.kind in "US":
        return [None if text.strip() in ("", *MISSING) else text.strip() for text in values]
    if array.dtype.kind not in "buif" or any(each % 1 and not math.isnan(each) for each in values):
        raise InputError(f"{key} holds values that are no classes. Give whole numbers or names.")
    return [None if math.isnan(each) else int(each) for each in values]


def _values(array: np.ndarray) -> list[Any]:
    values = array.ravel().tolist()
    return [each.decode(errors="backslashreplace") for each in values] if array.dtype.kind == "S" else values


def _class_names(
    labels: dict[str | None, list[int | str | None]], names: np.ndarray | None, warnings: list[str]
) -> dict[int | str | None, str]:
    """The name of each label that is a class."""
    values = {value for column in labels.values() for value in column if value is not None}
    if hides_labels(list(map(str, values))):
        values -= {-1, "-1"}
        warnings.append("the label -1 is read as no label.")
    if names is None or any(isinstance(value, str) for value in values):
        return {value: str(value) for value in values}
    table = _values(names)
    if not values <= set(range(len(table))):
        raise InputError(f"it names {len(table)} classes, so its labels must be from 0 to {len(table) - 1}.")
    return {value: str(table[int(value)]).strip() for value in values}


def _tones(images: dict[str | None, np.ndarray]) -> dict[str | None, tuple[float, float]]:
    """Black and white for each array. Arrays of one type share them, so that splits are scaled alike."""
    ranges: dict[np.dtype, tuple[float, float]] = {}
    for array in images.values():
        low, high = ranges.get(array.dtype, (0.0, 0.0))
        step = max(1, _BLOCK // math.prod(array.shape[1:]))
        for start in range(0, len(array), step):
            least, most = pixels.value_range(array[start : start + step])
            low, high = min(low, least), max(high, most)
        ranges[array.dtype] = low, high
    tones = {kind: pixels.tone_range(*span) for kind, span in ranges.items()}
    return {split: tones[array.dtype] for split, array in images.items()}
