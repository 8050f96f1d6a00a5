"""The one decoder: ingest and prediction both turn files into pixels here."""

import contextlib
import dataclasses
import io
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from PIL import Image, UnidentifiedImageError

from components.core.files import plain
from components.core.sizes import Size, central, shape_of
from components.data.decoding import formats, memory, pixels, rasters
from components.data.decoding.crops import Crop
from components.data.decoding.errors import UnreadableImage
from components.data.decoding.pictures import Picture
from components.data.decoding.rasters import Range, Raster
from export import standalone

FITS = ("stretch", "crop", "pad")
# Content alone decides how a file is read. These only tell which files were meant as images.
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".heic", ".heif", ".avif", ".jp2", ".ppm", ".pgm", ".pbm"),
)

Color = tuple[int, int, int]
# A file, a file's bytes, an array, a box in a file, or the reason why there is none.
Content = Path | bytes | Raster | Crop | UnreadableImage


@dataclasses.dataclass(frozen=True)
class Decoding:
    """How files become 8-bit RGB."""

    jpeg_side: int = 448  # a JPEG is decoded at the smallest scale that leaves both sides this long
    bands: tuple[int, ...] = ()  # of TIFFs and arrays, from 1
    # By kind of number. "each" stretches every image on its own.
    ranges: Mapping[str, Range | str] = dataclasses.field(default_factory=dict)

    def range_of(self, raster: Raster) -> Range:
        if raster.kind is None:
            return raster.file_range or (0, 255)
        if isinstance(stored := self.ranges.get(raster.kind), tuple):
            return stored
        if stored and raster.span[0] < raster.span[1]:
            return raster.span
        return rasters.range_of_one(raster.span)

    def suited_to(self, content: Content) -> Self:
        """For a model in use. An array has its own scale, unless the model was made for measurements."""
        if not isinstance(content, Raster) or not content.kind or not (tones := content.file_range):
            return self
        stored, floats = self.ranges.get(content.kind), content.kind == "float"
        if stored not in (None, *pixels.PICTURE_RANGES) or not (floats or content.were_bytes):
            return self
        if tones not in pixels.PICTURE_RANGES:
            raise UnreadableImage(
                f"its values run from {content.span[0]:g} to {content.span[1]:g}; give them from 0 to 1, "
                "from -1 to 1 or from 0 to 255, and not normalized"
            )
        # A bright picture from -1 to 1 has no value below 0.
        possible = pixels.were_bytes(content.values, (-1, 1)) or not content.were_bytes
        bright = (stored, tones) == ((-1, 1), (0, 1)) and possible
        return self if bright else dataclasses.replace(self, ranges={content.kind: tones})


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """How an image becomes an input: fitted to `resize`, then cut to its central `size`."""

    size: Size
    resize: Size
    fit: str = "stretch"
    interpolation: str = "bilinear"
    background: Color = (255, 255, 255)  # behind transparency, and in the margins of `pad`
    decoding: Decoding | None = None  # None for that of AdaptNAS 0.1.0

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        return msgspec.convert(plain(values), cls)

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in plain(self).items() if value is not None}

    def fitted(self, image: Image.Image) -> np.ndarray:
        """An RGB image as uint8 [height, width, 3]."""
        return standalone.fitted(image, shape_of(self.resize)[::-1], self.fit, self.background)

    def center(self, images: np.ndarray) -> np.ndarray:
        """Cuts one fitted image, or a batch of them, to `size`."""
        return np.ascontiguousarray(images[..., *central(self.size, images.shape[-3:-1]), :])


def load_image(content: Content, preprocessing: Preprocessing) -> np.ndarray:
    """An image as uint8 [height, width, 3]. Raises `UnreadableImage`."""
    with opened(content, preprocessing) as picture:
        return preprocessing.fitted(picture.rgb)


@contextlib.contextmanager
def opened(content: Content, preprocessing: Preprocessing) -> Iterator[Picture]:
    """The first frame, upright. It counts against all threads' memory until the block ends, and no longer."""
    if isinstance(content, UnreadableImage):
        raise UnreadableImage(content.reason)
    with memory.share(lenient=preprocessing.decoding is None) as claim:
        try:
            picture = _picture(content, preprocessing, claim)
            try:
                yield picture
            finally:
                del picture.rgb, picture.original
        except MemoryError:
            raise UnreadableImage("too large for the memory that is free") from None


def _picture(
    content: Path | bytes | Raster | Crop, preprocessing: Preprocessing, claim: memory.Claim
) -> Picture:
    decoding, notes = preprocessing.decoding, list[str]()
    original, size = _original(content, decoding, claim, notes)
    if isinstance(original, Image.Image):
        image = original
    elif decoding is None:
        original = image = pixels.to_image(original.values, *original.file_range or (0, 255))
    else:
        if original.pickable and (count := original.values.shape[2]) < max(decoding.bands, default=0):
            notes.append(f"--ingest_bands has no effect on {count} bands")
        original = original.with_bands(decoding.bands if original.pickable else ())
        image = original.image(*decoding.range_of(original))
        if original.pickable and original.alpha and _mostly_transparent(image):
            notes.append("most pixels are transparent; if the last band is no alpha, see --ingest_bands")
    rgb = standalone.to_rgb(image, preprocessing.background)
    return Picture(rgb, original, math.sqrt(math.prod(size)), notes)


def _original(
    content: Path | bytes | Raster | Crop, decoding: Decoding | None, claim: memory.Claim, notes: list[str]
) -> tuple[Image.Image | Raster, tuple[int, int]]:
    if isinstance(content, Crop):
        whole = decoding and dataclasses.replace(decoding, jpeg_side=standalone.MAX_PIXELS)
        cut = content.sheet.take(content.at, lambda file: _original(file, whole, claim, notes)[0])
        return cut, cut.size
    if isinstance(content, Raster):
        claim(count := math.prod(content.size), 12 * count)
        return content, content.size
    try:
        file = io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")
    except OSError as error:
        raise UnreadableImage((error.strerror or str(error)).lower()) from None
    try:
        with file:
            if decoding:
                return formats.decode(file, decoding.jpeg_side, decoding.bands, claim, notes)
            image = formats.decode_as_at_first(file, claim)
            return image, image.size
    except UnidentifiedImageError:
        raise UnreadableImage("not an image in a known format") from None
    except Image.DecompressionBombError:
        raise UnreadableImage(memory.TOO_LARGE) from None
    except (MemoryError, UnreadableImage):
        raise
    except Exception as error:  # each codec fails with types of its own
        raise UnreadableImage(f"truncated or damaged image ({' '.join(str(error).split())})") from None


def _mostly_transparent(image: Image.Image) -> bool:
    return sum(image.getchannel("A").histogram()[:250]) > image.width * image.height / 2
