"""Turns what a notebook holds into what the readers and the decoder take."""

import contextlib
import hashlib
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageOps

from components.core.errors import InputError
from components.core.files import atomic_write
from components.data.decoding import pixels
from components.data.decoding.images import SUFFIXES, Content
from components.data.decoding.rasters import Raster
from components.data.readers.walking import walk
from components.data.tables.names import MISSING
from export.standalone import to_rgb

Where = str | os.PathLike[str]
Data = Where | ArrayLike | tuple[ArrayLike, ArrayLike]  # a data flag's value, images, or images and labels
Picture = Where | bytes | Image.Image | np.ndarray
_CHANNELS = (1, 3, 4)
_FRAME_BYTES = 2**25


def as_location(data: Data, folder: Path, name: str) -> str:
    """Arrays are saved in `folder`, under a name that follows their content."""
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    parts = data if isinstance(data, tuple) and len(data) == 2 else (data,)
    arrays: dict[str, Any] = {
        key: _plain(each, name) for key, each in zip("xy", parts, strict=False) if each is not None
    }
    if len(columns := getattr(parts[-1], "columns", ())) > 1 and "y" in arrays:  # as `get_dummies` gives them
        arrays["classes"] = np.array(list(map(str, columns)))
    if "y" not in arrays:
        _refuse_channels_first(tuple(getattr(parts[0], "shape", ())))
    if "x" not in arrays or arrays["x"].dtype.kind not in "buif":
        raise InputError(f"{name} must be one path, such as a folder or a manifest, or else images.")
    whole = hashlib.sha256()
    for each in arrays.values():
        whole.update(f"{each.shape} {each.dtype}".encode())
        whole.update(each.tobytes() if each.dtype.kind == "U" else each.data)
    path = folder / whole.hexdigest()[:16] / f"{name}.npz"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            np.savez(file, **arrays)
    return str(path)


def _plain(values: Any, name: str) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray) and values.ndim == 1:
        values = np.array(values.tolist(), object)
    if isinstance(values, list | tuple):
        values = [_upright(x, at) if isinstance(x, Image.Image) else x for at, x in enumerate(values)]
        if any(isinstance(each, str) for each in values):  # or NumPy would make "None" of None
            values = np.array(values, object)
    try:
        array = np.ascontiguousarray(values)
    except ValueError:
        raise InputError(f"The images of {name} differ in size. Resize them, or give their folder.") from None
    if array.dtype != object:
        return array
    # As a data frame holds images, one-hot rows, or labels with gaps.
    if all(isinstance(x, np.ndarray | Image.Image | bool | np.bool_) for x in array.flat):
        return _plain(array.tolist(), name)
    if all(np.isscalar(x) or not isinstance(x, Collection) for x in array.flat):
        absent = [not isinstance(x, str) and str(x) in (*MISSING, "None", "NaT") for x in array.flat]
        return np.where(np.reshape(absent, array.shape), "", array).astype(str)
    raise InputError(f"{name} must be a path, an array of images, or a tuple of images and labels.")


def as_contents(images: Picture | Iterable[Picture]) -> Iterator[tuple[str, Content]]:
    """Each image with a name for messages."""
    first = images[0] if isinstance(images, list | tuple) and images else None
    is_row = isinstance(first, np.ndarray) and first.ndim == 2 and first.shape[1] in _CHANNELS
    if is_row or isinstance(first, list | tuple):
        with contextlib.suppress(ValueError):  # nested lists are an array, unless they differ in size
            images = np.array(images)
    shape: tuple[int, ...] = tuple(getattr(images, "shape", ()))
    _refuse_channels_first(shape)
    if len(shape) == 2 and (side := pixels.flattened_side(np.asarray(images))):
        raise InputError(
            f"An array of {list(shape)} seems to hold flat rows. Reshape it to [count, {side}, {side}, "
            "channels]; if it is one image, put it into a list."
        )
    alone = isinstance(images, str | os.PathLike | Image.Image | bytes | bytearray) or hasattr(images, "read")
    alone = alone or len(shape) == 2 or (len(shape) == 3 and shape[2] in _CHANNELS)
    if not alone and not isinstance(images, Iterable):
        raise InputError(f"Images must be paths, bytes, PIL images or arrays; got {type(images).__name__}.")
    several: Any = [images] if alone else images
    # A bright picture does not show that its scale begins at -1, but the others in its array do.
    numbers = isinstance(images, np.ndarray) and images.dtype.kind in "buif"
    tones = pixels.tone_range(*pixels.value_range(np.asarray(images))) if numbers else None
    for index, each in enumerate(several):
        if isinstance(each, str | os.PathLike):
            files = _files(Path(each).expanduser())
            yield from ((str(x), _frame(x) if isinstance(several, Iterator) else x) for x in files)
        elif isinstance(each, bytes | bytearray) or hasattr(each, "read"):
            yield f"image {index}", bytes(each.read() if hasattr(each, "read") else each)
        else:
            image = _upright(each, index) if isinstance(each, Image.Image) else each
            yield f"image {index}", _raster(image, index, tones)


def _files(path: Path) -> list[Path]:
    is_folder = os.path.isdir(path)  # noqa: PTH112 (Path.is_dir may raise)
    return [file for file in walk(path) if file.name.lower().endswith(SUFFIXES)] if is_folder else [path]


def _frame(file: Path) -> Content:
    """Read at once, since a camera loop writes one file again and again."""
    with contextlib.suppress(OSError):  # the decoder gives the reason
        return file.read_bytes() if file.is_file() and file.stat().st_size <= _FRAME_BYTES else file
    return file


def _refuse_channels_first(shape: tuple[int, ...]) -> None:
    if len(shape) == 3 and shape[0] == 3 and shape[2] not in _CHANNELS:
        raise InputError(
            f"An array of {list(shape)} could be one image with its channels first, or three gray ones. "
            "Put one image into a list, or add an axis for the channels."
        )


def _upright(image: Image.Image, index: int) -> Image.Image:
    try:
        image = ImageOps.exif_transpose(image)
    except (OSError, ValueError) as error:  # Pillow reads the file only now
        raise InputError(f"image {index} cannot be read: {error}.") from None
    deep = image.mode.startswith(("I", "F"))
    return image if deep else image.convert("RGBA") if image.has_transparency_data else to_rgb(image)


def _raster(image: Any, index: int, tones: tuple[float, float] | None) -> Raster:
    try:
        values = np.array(image)  # a copy, since a camera loop fills one buffer again and again
    except ValueError:
        raise InputError(f"image {index} has rows of different lengths.") from None
    if values.ndim == 3 and values.shape[0] in _CHANNELS and values.shape[2] not in _CHANNELS:
        values = values.transpose(1, 2, 0)
    if values.dtype.kind not in "buif" or values.ndim not in (2, 3) or not values.size:
        raise InputError(
            f"image {index} has shape {values.shape} and type {values.dtype}. An image is a path, a PIL "
            "image, or numbers shaped [height, width] or [height, width, channels]."
        )
    tones = tones or (None if values.dtype == np.uint8 else pixels.tone_range(*pixels.value_range(values)))
    return Raster.of(values, file_range=tones, pickable=not isinstance(image, Image.Image))
