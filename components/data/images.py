"""The one decoder: ingest and prediction both turn files into pixels here."""

import contextlib
import dataclasses
import functools
import io
import logging
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from components.data import pixels

MAX_PIXELS = 250_000_000
FITS = ("stretch", "crop", "pad")
# Content alone decides how a file is read. These only tell which files were meant as images.
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".heic", ".heif", ".avif", ".jp2", ".ppm", ".pgm", ".pbm"),
)
_TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_TOO_LARGE = f"more than the limit of {MAX_PIXELS:,} pixels"

Color = tuple[int, int, int]


class UnreadableImage(Exception):
    """A file gives no image. The message is the reason, without the path."""

    @property
    def reason(self) -> str:
        return str(self)


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """How an image becomes an input: fitted to a square of `resize`, then cut to its central `size`."""

    size: int
    resize: int
    fit: str = "stretch"
    interpolation: str = "bilinear"
    background: Color = (255, 255, 255)  # behind transparency, and in the margins of `pad`

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        known = {field.name: values[field.name] for field in dataclasses.fields(cls)}
        return cls(**{**known, "background": tuple(known["background"])})

    def to_dict(self) -> dict[str, Any]:
        return {**dataclasses.asdict(self), "background": list(self.background)}

    def fitted(self, image: Image.Image) -> np.ndarray:
        """An RGB image as uint8 [resize, resize, 3]."""
        side, method = self.resize, Image.Resampling[self.interpolation.upper()]
        if self.fit == "stretch":
            return np.asarray(image.resize((side, side), method))
        if self.fit == "crop":
            return np.asarray(ImageOps.fit(image, (side, side), method))
        # ImageOps.pad fails where a thin strip rounds to no pixels.
        width, height = (max(1, round(length * side / max(image.size))) for length in image.size)
        square = Image.new("RGB", (side, side), self.background)
        square.paste(image.resize((width, height), method), ((side - width) // 2, (side - height) // 2))
        return np.asarray(square)

    def center(self, images: np.ndarray) -> np.ndarray:
        """Cuts one fitted image, or a batch of them, to `size`."""
        start = (self.resize - self.size) // 2
        return np.ascontiguousarray(images[..., start : start + self.size, start : start + self.size, :])


def load_image(path: Path, preprocessing: Preprocessing) -> np.ndarray:
    """A file as uint8 [resize, resize, 3]. Raises `UnreadableImage`."""
    return preprocessing.fitted(to_rgb(open_image(path), preprocessing.background))


def open_image(path: Path) -> Image.Image:
    """A file's first frame, upright and at 8 bits a channel. Raises `UnreadableImage`."""
    try:
        with Path(path).open("rb") as file:
            return decode(file)
    except OSError as error:
        raise UnreadableImage((error.strerror or str(error)).lower()) from None


def decode(file: IO[bytes]) -> Image.Image:
    """`open_image` for a file that is open."""
    mark = file.read(4)
    if not mark:
        raise UnreadableImage("empty file")
    file.seek(0)
    try:
        image = _first_frame(file, is_tiff=mark in _TIFF_MARKS)
        with contextlib.suppress(Exception):  # damaged EXIF data should not cost the picture
            ImageOps.exif_transpose(image, in_place=True)
        return _eight_bits(image)
    except UnidentifiedImageError:
        raise UnreadableImage("not an image in a known format") from None
    except Image.DecompressionBombError:
        raise UnreadableImage(_TOO_LARGE) from None
    except MemoryError:
        raise
    except Exception as error:  # each codec fails with types of its own
        raise UnreadableImage(f"truncated or damaged image ({' '.join(str(error).split())})") from None


def to_rgb(image: Image.Image, background: Color) -> Image.Image:
    if image.has_transparency_data:
        behind = Image.new("RGBA", image.size, background)
        return Image.alpha_composite(behind, image.convert("RGBA")).convert("RGB")
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        with contextlib.suppress(ImageCms.PyCMSError):  # a broken profile leaves the plain formula
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    return image if image.mode == "RGB" else image.convert("RGB")


@functools.cache
def _formats() -> tuple[str, ...]:
    """Sets Pillow up, and names the formats to try. Some of its others, such as EPS, would run a program."""
    import pillow_heif

    pillow_heif.register_heif_opener()
    Image.init()
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    # What matters in the libraries' complaints is reported as a file's reason.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    for library in ("PIL", "tifffile"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    wanted = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF", "JPEG2000", "PPM")
    return tuple(name for name in wanted if name in Image.OPEN)


def _first_frame(file: IO[bytes], is_tiff: bool) -> Image.Image:
    try:
        image = Image.open(file, formats=_formats())
    except UnidentifiedImageError:
        if not is_tiff:
            raise
        return _scientific_tiff(file)
    _check_size(image.width * image.height)
    image.load()
    return image


def _scientific_tiff(file: IO[bytes]) -> Image.Image:
    """Reads the TIFFs that Pillow has no mode for, such as color in floats."""
    import tifffile

    file.seek(0)
    with tifffile.TiffFile(file, name="image") as tiff:
        page = tiff.pages.first
        _check_size(page.size // page.samplesperpixel)
        values = np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray()
        image = pixels.to_image(values, *pixels.tone_range(*pixels.value_range(values)))
        image.getexif()[ExifTags.Base.Orientation] = int(page.tags.valueof("Orientation", 1))
        return image


def _check_size(count: int) -> None:
    if count > MAX_PIXELS:
        raise Image.DecompressionBombError


def _eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion would clip every value above 255 to white."""
    if not image.mode.startswith(("I", "F")):
        return image
    values = np.asarray(image)
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM"):
        return pixels.to_image(values, 0, 65535)
    return pixels.to_image(values, *pixels.tone_range(*pixels.value_range(values)))
