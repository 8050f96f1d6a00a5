"""Images as arrays of numbers, which need a choice of bands and a range before they are pictures."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from components.data.decoding import pixels
from components.data.decoding.errors import UnreadableImage

Range = tuple[float, float]  # the values that are black and white
KINDS = ("integer", "float")
USUAL_RANGES = (*pixels.PICTURE_RANGES, (0, 65535))

# What sensors and GIS tools write for "no data" or "saturated", often without declaring it.
_MARKERS = (0, 99, 999, 9999, 99999, 999999, 32767, 32768, 65535, 2**31 - 1, 2**31, 2**32 - 1)
_HUGE = 1e30
_SAMPLE_SIDE = 128
_STRIP = 1 << 20  # values converted at a time


@dataclasses.dataclass(frozen=True)
class Raster:
    values: np.ndarray  # [height, width, bands]
    alpha: str = ""  # "A" if the last band is opacity, or "a" if the others are multiplied by it
    no_data: float | None = None
    orientation: int = 1  # as in EXIF
    pickable: bool = True  # whether --ingest_bands is meant for it
    file_range: Range | None = None  # of the whole file of arrays; bytes that are all 0 or 1 need it

    @classmethod
    def of(cls, values: np.ndarray, **facts: Any) -> Self:
        """Of gray, gray and alpha, RGB or RGBA values, with the channels last."""
        values = values[..., None] if values.ndim == 2 else values
        return cls(values, "A" * (values.shape[2] in (2, 4)), **facts)

    @property
    def kind(self) -> str | None:
        """One of `KINDS`; None for bytes, which are shown as they are."""
        return None if self.values.dtype == np.uint8 else KINDS[self.values.dtype.kind == "f"]

    @functools.cached_property
    def were_bytes(self) -> bool:
        return bool(self.kind and self.file_range and pixels.were_bytes(self.values, self.file_range))

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height, as Pillow gives an image's."""
        return self.values.shape[1], self.values.shape[0]

    @property
    def colors(self) -> np.ndarray:
        return self.values[..., :-1] if self.alpha else self.values

    def with_bands(self, bands: Sequence[int]) -> Self:
        """Those that are named, counting from 1. A gray or color picture that lacks one stays whole."""
        count = self.values.shape[2]
        if bands and max(bands) <= count:
            return dataclasses.replace(self, values=self.values[..., np.subtract(bands, 1)], alpha="")
        if self.colors.shape[2] > 3:
            raise UnreadableImage(
                f"it has {count} bands; name one or three of them, as in --ingest_bands=4,3,2"
            )
        return self

    @functools.cached_property
    def sample(self) -> np.ndarray:
        """The colors on a coarse grid, with NaN for no data."""
        steps = tuple(slice(None, None, -(-side // _SAMPLE_SIDE)) for side in self.values.shape[:2])
        sample = self._known(self.colors[steps])
        if self.alpha:
            sample[self.values[steps][..., -1] == 0] = np.nan
        return sample

    @functools.cached_property
    def span(self) -> Range:
        """The least and the greatest measurement, without markers and stray pixels; NaN if there is none."""
        sample = _without_markers(self.sample)
        known = sample[~np.isnan(sample)]
        if not known.size:
            return np.nan, np.nan
        if min(sample.shape[:2]) >= 3:
            # A median keeps a hot spot, and loses a hot pixel.
            windows = sliding_window_view(np.nan_to_num(sample, nan=np.median(known)), (3, 3), (0, 1))
            smooth = np.partition(windows.reshape(-1, 9), 4)[:, 4]
            if reach := np.ptp(smooth) / 2:
                known = known[(known >= smooth.min() - reach) & (known <= smooth.max() + reach)]
        return float(known.min()), float(known.max())

    def upright(self) -> Self:
        turn = self.orientation
        values = self.values.swapaxes(0, 1) if turn in (5, 6, 7, 8) else self.values
        values = values[:: -1 if turn in (3, 4, 7, 8) else 1, :: -1 if turn in (2, 3, 6, 7) else 1]
        return dataclasses.replace(self, values=values, orientation=1)

    def strips(self) -> Iterator[np.ndarray]:
        rows = max(1, _STRIP // self.values[0].size)
        return (self.values[top : top + rows] for top in range(0, len(self.values), rows))

    def image(self, black: float, white: float) -> Image.Image:
        """No data is black. Two bands without alpha are red and green."""
        if self.orientation != 1:
            return self.upright().image(black, white)
        if self.kind is None and (black, white) == (0, 255):
            levels = self.values
        else:
            levels, top = np.empty(self.values.shape, np.uint8), 0
            for strip in self.strips():
                shares = (self._known(strip) - black) / (white - black)
                if self.alpha:
                    shares[..., -1] = strip[..., -1] / self._opaque
                levels[top : top + len(strip)] = np.rint(np.nan_to_num(shares).clip(0, 1) * 255)
                top += len(strip)
        if self.colors.shape[2] == 2:
            levels = np.pad(levels, [(0, 0), (0, 0), (0, 1)])
        mode = ("L" if self.colors.shape[2] == 1 else "RGB") + self.alpha
        image = Image.frombuffer(mode, self.size, np.ascontiguousarray(levels), "raw", mode, 0, 1)
        return image.convert(mode.upper()) if self.alpha == "a" else image

    @functools.cached_property
    def _opaque(self) -> float:
        return pixels.tone_range(0, pixels.value_range(self.values[..., -1])[1])[1]

    def _known(self, values: np.ndarray) -> np.ndarray:
        known = values.astype(np.float64)
        if self.no_data is not None:
            known[np.isclose(known, self.no_data, rtol=1e-7, atol=0)] = np.nan
        known[~(np.abs(known) < _HUGE)] = np.nan
        return known


def _without_markers(sample: np.ndarray) -> np.ndarray:
    """A marker counts as one only where it lies far from all else: 0 is also plain black."""
    marked = np.isin(np.abs(sample), _MARKERS) | (sample == -1)
    rest = sample[~marked & ~np.isnan(sample)]
    if not rest.size or not (reach := 4 * np.ptp(rest)):
        return sample
    # Unlike black and white, -9999 is no picture's own tone, so a smaller gap gives it away.
    floor = rest.min() - np.where(sample < -1, reach / 16, reach)
    return np.where(marked & ((sample < floor) | (sample > rest.max() + reach)), np.nan, sample)


def range_of_many(spans: np.ndarray) -> Range:
    """One range for images with these spans, [images, 2]. A few that lie far out do not widen it."""
    spans = spans[~np.isnan(spans[:, 0])]
    if not len(spans):
        return USUAL_RANGES[0]
    lows, highs = spans.T
    low, high = np.quantile(lows, 0.2), np.quantile(highs, 0.8)
    reach = high - low or np.inf
    return _rounded(float(lows[lows >= low - reach].min()), float(highs[highs <= high + reach].max()), 0.5)


def range_of_one(span: Range) -> Range:
    """For an image on its own, which may simply be dark."""
    return USUAL_RANGES[0] if np.isnan(span[0]) else _rounded(*span, 0.1)


def _rounded(low: float, high: float, fill: float) -> Range:
    """A usual range where the data fills that much of it, so that ordinary pictures keep their tones."""
    black, white = pixels.tone_range(min(low, 0), max(high, 0))
    if low == high or ((black, white) in USUAL_RANGES and high - low >= fill * (white - black)):
        return black, white
    return low, high
