"""The numbered views of an image that pass a frozen prefix. Each is a function of the seed and its number."""

import dataclasses

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from components.core.randomness import generator

MOST_VIEWS = 10
_WORK_AN_IMAGE = 5e9  # multiply-adds over all of its views
_LEAST_AREA = 0.35
_JITTER = 0.4


def view_count(multiply_adds: float, most: int = MOST_VIEWS) -> int:
    """A costly prefix gets fewer."""
    return int(np.clip(_WORK_AN_IMAGE // max(1, multiply_adds), 1, most))


@dataclasses.dataclass(frozen=True)
class Views:
    """View 0 is the plain image. With `flip`, 1 is its mirror image, and every odd view is mirrored."""

    seed: int
    flip: bool
    keep_color: bool
    whole: bool = False  # no crops

    def make(self, plain: np.ndarray, largest: np.ndarray, domain: str, row: int, number: int) -> np.ndarray:
        """Crops come from `largest`, the finest stored copy, and have the size of `plain`."""
        image = Image.fromarray(plain)
        if number > self.flip:
            rng = generator(self.seed, f"views/{domain}/{number}", row)
            aspect = np.exp(rng.uniform(-1, 1) * np.log(4 / 3) * np.array([0.5, -0.5]))
            frame = np.array(largest.shape[1::-1])
            extent = np.minimum(1, np.sqrt(rng.uniform(_LEAST_AREA, 1)) * aspect) * frame
            left, top = corner = rng.random(2) * (frame - extent)
            right, bottom = np.minimum(corner + extent, frame)
            box = None if self.whole else (left, top, right, bottom)
            image = Image.fromarray(largest).resize(image.size, Image.Resampling.BILINEAR, box)
            changes = ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color
            for change in () if self.keep_color else changes:
                image = change(image).enhance(1 + rng.uniform(-_JITTER, _JITTER))
        return np.asarray(ImageOps.mirror(image) if self.flip and number % 2 else image)
