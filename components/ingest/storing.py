"""What is kept of an image."""

import dataclasses
import io
import math
from pathlib import Path

import numpy as np
from PIL import Image

from components.core.sizes import shape_of, side_of
from components.data.decoding.images import Content, Preprocessing
from components.data.decoding.pictures import Picture

_MOST_BYTES, _AT_SIDE = 90_000, 256  # of an image; a larger input gets more
_MARGIN = 1.5  # of a copy's size over the largest input's, so that resizing twice blurs next to nothing
_QUALITIES = (97, 94, 90, 85, 75, 50)


@dataclasses.dataclass(frozen=True)
class Storing:
    own: Preprocessing  # at the run's size
    largest: Preprocessing | None = None  # where a model may have other sizes

    @property
    def raw(self) -> bool:
        """Whether it is the pixels at the run's size, which are the quickest to train on."""
        return not self.largest and 3 * math.prod(shape_of(self.own.resize)) <= _MOST_BYTES

    @property
    def most_bytes(self) -> int:
        pixels = math.prod(shape_of((self.largest or self.own).resize))
        return 3 * pixels if self.raw else int(_MOST_BYTES * max(1, pixels / _AT_SIDE**2))

    def again(self, fitted: np.ndarray) -> bytes:
        """What is kept of an image that another version has stored."""
        image = Image.fromarray(fitted)
        return self.own.fitted(image).tobytes() if self.raw else _encoded(image, "PNG")

    def file(self, content: Content, picture: Picture) -> bytes:
        """The file itself if it is small. Else a copy, which loses nothing of a tiny or a deep image."""
        steps, image = self.largest or self.own, picture.rgb
        height, width = shape_of(steps.resize)
        scale, side = _MARGIN * max(height / image.height, width / image.width), side_of(steps.resize)
        if picture.measured:
            return _encoded(image if scale >= _MARGIN else Image.fromarray(steps.fitted(image)), "PNG")
        small = isinstance(content, Path) and content.stat().st_size <= self.most_bytes
        file = content.read_bytes() if small and isinstance(content, Path) else content
        if isinstance(file, bytes) and len(file) <= self.most_bytes and picture.side <= 4 * side:
            return file
        if scale < 1:
            image = image.resize([round(scale * x) for x in image.size], Image.Resampling.LANCZOS, None, 3)
        if max(image.height / height, image.width / width) > 8:  # a strip, which would be mostly waste
            image = Image.fromarray(steps.fitted(picture.rgb))
        if scale >= _MARGIN and len(exact := _encoded(image, "PNG", compress_level=1)) <= self.most_bytes:
            return exact
        copies = (_encoded(image, "JPEG", quality=quality, subsampling=0) for quality in _QUALITIES)
        fitting = next((each for each in copies if len(each) <= self.most_bytes), None)
        return fitting or _encoded(image, "JPEG")


def _encoded(image: Image.Image, kind: str, **options: int) -> bytes:
    """Without the file's notes, such as how to turn it, which decoding has followed already."""
    Image.frombytes("RGB", image.size, image.tobytes()).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()
