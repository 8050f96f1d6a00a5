"""Heat maps of what speaks for a class: each square of a grid is blanked in turn (Zeiler and Fergus, 2014).

It takes a pass for each square, and so works with any network, from its ONNX file alone.
"""

from collections.abc import Callable

import numpy as np
from PIL import Image

_HOT = np.array([255, 40, 0])
_LARGE, _HUGE = 50e6, 200e6  # bytes


def squares_for(model_bytes: int) -> int:
    """Along a side. A large network is slow, so it gets a coarser map."""
    return 8 if model_bytes < _LARGE else 6 if model_bytes < _HUGE else 5


def heat_map(
    network: Callable[[np.ndarray], np.ndarray], image: np.ndarray, label: int, squares: int
) -> np.ndarray:
    """From 0 to 1 for each pixel. Where `label` is -1, it is of the likeliest class."""
    label = label if label >= 0 else int(network(image[None]).argmax())
    (down, parts), odds = (np.array_split(np.arange(x), min(squares, x)) for x in image.shape[:2]), []
    for rows in down:
        blanked = np.stack([image] * len(parts))
        for each, columns in zip(blanked, parts, strict=True):
            each[np.ix_(rows, columns)] = image.mean((0, 1))
        found = network(blanked).astype(float) + 1e-38
        odds.append(np.log(np.delete(found, label, 1).sum(1) / found[:, label]))
    heat = np.asarray(
        Image.fromarray(np.array(odds, np.float32)).resize(image.shape[1::-1], Image.Resampling.BILINEAR)
    )
    return (heat - heat.min()) / (np.ptp(heat) or 1)


def overlaid(image: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """Red where it is hot, and dim where it is cold."""
    heat = heat[..., None]
    lit = image * (0.45 + 0.55 * heat)
    return np.rint(lit + 0.6 * heat**3 * (_HOT - lit)).astype(np.uint8)
