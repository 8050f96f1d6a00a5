"""From a file's bytes to an 8-bit image, or to a raster where it holds more than that."""

import contextlib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from components.data.decoding import memory, pixels
from components.data.decoding.errors import UnreadableImage
from components.data.decoding.rasters import Raster
from export.standalone import formats, load_upright

_TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WORKING_BYTES = 8  # a pixel takes four in Pillow, and there may be one copy

for _library in ("PIL", "tifffile", "imagecodecs"):  # what matters of their complaints is a file's reason
    logging.getLogger(_library).setLevel(logging.CRITICAL)


def is_tiff(file: IO[bytes]) -> bool:
    mark = file.read(4)
    if not mark:
        raise UnreadableImage("empty file")
    file.seek(0)
    return mark in _TIFF_MARKS


def decode(
    file: IO[bytes], jpeg_side: int, bands: Sequence[int], claim: memory.Claim, notes: list[str]
) -> tuple[Image.Image | Raster, tuple[int, int]]:
    """The first frame, and the size that it has in the file."""
    page = 0
    if is_tiff(file):
        from components.data.decoding import tiffs  # slow to import

        if isinstance(found := tiffs.read(file, bands, claim, notes), Raster):
            return found, found.size
        page = found
    image = Image.open(file, formats=formats())
    if page:
        image.seek(page)
    size = image.size
    if image.format in ("JPEG", "MPO"):
        image.draft(None, (jpeg_side, jpeg_side))
    if (values := _beyond_pillow(image, file, claim)) is not None:
        exif = Image.Exif()
        with contextlib.suppress(Exception):  # damaged EXIF data should not cost the picture
            exif.load(image.info["exif"])
        return Raster.of(values, orientation=exif.get(ExifTags.Base.Orientation, 1), pickable=False), size
    deep = image.mode.startswith(("I", "F"))
    claim(size[0] * size[1], (1 + deep) * _WORKING_BYTES * image.width * image.height)
    load_upright(image)
    return Raster.of(np.asarray(image), pickable=False) if deep else image, size


def upright_size(path: Path) -> tuple[tuple[int, int], int]:
    """The width and the height, and the EXIF orientation that gives them."""
    try:
        with Image.open(path, formats=formats()) as image:
            # A PNG would be decoded to look for it, and Pillow gives a TIFF's size upright.
            turn = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
            swapped = turn in (5, 6, 7, 8) and image.format != "TIFF"
            return image.size[::-1] if swapped else image.size, turn
    except Exception as error:  # each codec fails with types of its own
        raise UnreadableImage(
            str(getattr(error, "strerror", None) or "not an image in a known format").lower()
        ) from None


def decode_as_at_first(file: IO[bytes], claim: memory.Claim) -> Image.Image:
    """As AdaptNAS 0.1.0 did, which its exports and their updates rely on."""
    tiff = is_tiff(file)
    try:
        image: Image.Image = Image.open(file, formats=formats())
        claim(image.width * image.height, _WORKING_BYTES * image.width * image.height)
    except UnidentifiedImageError:
        if not tiff:
            raise
        image = _first_tiff(file, claim)
    load_upright(image)
    if not image.mode.startswith(("I", "F")):
        return image
    values = np.asarray(image)
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM"):
        return pixels.to_image(values, 0, 65535)
    return pixels.to_image(values, *pixels.tone_range(*pixels.value_range(values)))


def _first_tiff(file: IO[bytes], claim: memory.Claim) -> Image.Image:
    import tifffile

    file.seek(0)
    with tifffile.TiffFile(file, name="image") as tiff:
        page = tiff.pages.first
        claim(page.size // page.samplesperpixel, 4 * page.nbytes)
        values = np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray()
        image = pixels.to_image(values, *pixels.tone_range(*pixels.value_range(values)))
        image.getexif()[ExifTags.Base.Orientation] = int(page.tags.valueof("Orientation", 1))
        return image


def _beyond_pillow(image: ImageFile.ImageFile, file: IO[bytes], claim: memory.Claim) -> np.ndarray | None:
    """Pillow cuts 16-bit color to its high byte, and loses the transparent color of some grays."""
    count, bands = image.width * image.height, len(image.getbands())
    layout: Any = image.tile[0].args if image.tile else None
    binary_ppm = image.format == "PPM" and image.tile[0].codec_name == "ppm"
    if binary_ppm and image.mode == "RGB" and layout[-1] > 255:
        claim(count, 18 * count)
        file.seek(image.tile[0].offset)
        return np.frombuffer(file.read(6 * count), ">u2").reshape(image.height, image.width, 3).astype("u2")
    keyed_gray = "transparency" in image.info and image.mode in ("1", "L")
    png = image.format == "PNG" and (";16" in str(layout) or keyed_gray)
    if not png and not (image.format == "JPEG2000" and image.mode in ("RGB", "RGBA")):
        return None
    import imagecodecs

    claim(count, (_WORKING_BYTES + (2 if png else 6) * bands) * count)
    file.seek(0)
    return (imagecodecs.png_decode if png else imagecodecs.jpeg2k_decode)(file.read())
