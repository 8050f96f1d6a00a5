"""Brings arrays of any number type and channel layout to 8-bit images."""

import math

import numpy as np
from PIL import Image

PICTURE_RANGES = ((0, 1), (-1, 1), (0, 255))
_SAMPLED = 4096  # values


def were_bytes(values: np.ndarray, tones: tuple[float, float]) -> bool:
    """Whether the values are an 8-bit picture's, in another type or on another scale."""
    if tones not in PICTURE_RANGES or (values.dtype.itemsize == 2 and values.dtype.kind != "f"):
        return False
    black, white = tones
    sample = values.flat[:: max(1, values.size // _SAMPLED) | 1].astype(float)
    levels = (sample - black) * (255 / (white - black))
    return bool(np.all(np.abs(levels - np.rint(levels)) < 0.07))


def flattened_side(rows: np.ndarray) -> int | None:
    """The side, if each row is a square image. A pixel is then more like the one a side further on."""
    length = rows.shape[1]
    side = next((math.isqrt(length // n) for n in (1, 3) if n * math.isqrt(length // n) ** 2 == length), 0)
    if side < 8:
        return None
    x, step = rows[:64].astype(float), length // side
    below = np.abs(x[:, step:] - x[:, :-step]).mean()
    return side if len(x) == 1 or below < 0.9 * np.abs(np.diff(x, axis=0)).mean() else None


def value_range(values: np.ndarray) -> tuple[float, float]:
    """The least and the greatest value, among the finite ones and zero."""
    finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    return float(finite.min(initial=0)), float(finite.max(initial=0))


def tone_range(low: float, high: float) -> tuple[float, float]:
    """The values that stand for black and white: the first usual range that holds the data, else its own."""
    # The margins allow for the overshoot that resampling leaves in floats.
    for black, white, margin in ((0, 1, 0.25), (-1, 1, 0.25), (0, 255, 32), (0, 65535, 0)):
        if max(black - margin, black - 0.25 * high) <= low and high <= white + margin:
            return black, white
    return low, high


def to_image(values: np.ndarray, black: float, white: float) -> Image.Image:
    """An image of gray, gray and alpha, RGB or RGBA values, with the channels last."""
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[:, :, 0]
    if values.dtype != np.uint8 or (black, white) != (0, 255):
        known = np.nan_to_num(values.astype(np.float32), nan=black).clip(black, white)
        values = np.rint((known - black) / (white - black) * 255).astype(np.uint8)
    return Image.fromarray(np.ascontiguousarray(values))
