"""Brings arrays of any number type and channel layout to 8-bit images."""

import numpy as np
from PIL import Image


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
        scaled = (np.nan_to_num(values.astype(np.float32), nan=black).clip(black, white) - black) / (
            white - black
        )
        values = np.rint(scaled * 255).astype(np.uint8)
    return Image.fromarray(np.ascontiguousarray(values))
