"""A decoded image beside what its file held, which tells whether decoding has erased anything."""

import dataclasses
import hashlib

import numpy as np
from PIL import Image

from components.data.decoding.rasters import Raster
from export.standalone import strips

_FLAT = 2  # gray levels
_VISIBLE = 32


def short_digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:15] + b"."  # NumPy would drop a NUL at the end


def digest(content: Image.Image | Raster, seed: int) -> bytes:
    if isinstance(content, Raster):
        whole = hashlib.sha256(f"{seed} {content.values.shape} {content.orientation}".encode())
        for strip in content.strips():
            whole.update(strip.astype("<f8").tobytes())
    else:
        whole = hashlib.sha256(f"{seed} {content.size}".encode())
        for box in strips(content):
            whole.update(content.crop(box).tobytes())
    return whole.digest()[:16]


@dataclasses.dataclass
class Picture:
    rgb: Image.Image
    original: Image.Image | Raster  # before the range and the background were applied
    side: float  # in the file
    notes: list[str]

    @property
    def measured(self) -> Raster | None:
        """The original, where `rgb` depends on a range."""
        return self.original if isinstance(self.original, Raster) and self.original.kind else None

    @property
    def see_through(self) -> bool:
        original = self.original
        if isinstance(original, Raster):
            return bool(original.alpha) and original.values[..., -1].min() < 255
        return "A" in original.getbands() and original.getchannel("A").getextrema() != (255, 255)

    def looks_flat(self, fitted: np.ndarray) -> bool:
        if np.ptp(fitted[..., 1]) > _FLAT and (fitted[0, 0] != fitted[-1, -1]).any():
            return False  # nor is it a flat picture between margins
        if min(fitted.shape[:2]) >= 8 and np.ptp(fitted, (0, 1)).max() <= _FLAT:
            return True
        return bool(np.ptp(self.rgb.getextrema(), 1).max() <= _FLAT)

    def has_content(self) -> bool:
        """Whether some band of the file holds shapes, and not only a level and noise."""
        if raster := self.measured:
            bands, least = raster.sample, 0
        else:
            image = self.original.image(0, 255) if isinstance(self.original, Raster) else self.original
            small = image.resize((min(image.width, 512), min(image.height, 512)), Image.Resampling.NEAREST)
            bands, least = np.asarray(small.convert("RGBA"), float), _VISIBLE
        return any(_has_shapes(band, least) for band in np.moveaxis(bands, 2, 0))


def _has_shapes(band: np.ndarray, least: float) -> bool:
    known, steps = (each[~np.isnan(each)] for each in (band, np.diff(band)))
    # In pure noise, the steps between neighbors vary twice as much as the values.
    return bool(steps.size and np.ptp(known) > least and np.mean(steps**2) < known.var())
