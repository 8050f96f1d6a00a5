"""Any number of photographs, as random crops of a few, and the disk that they take."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image


def write_crops(
    files: Sequence[Path], into: Path, numbers: range, by_class: bool, shape: tuple[int, int] = (640, 480)
) -> None:
    """A crop's name begins with its class."""
    for number in numbers:
        rng = np.random.default_rng(number)
        image = Image.open(file := files[int(rng.integers(len(files)))]).convert("RGB")
        corners = np.concatenate([rng.uniform(0, 0.15, 2), rng.uniform(0.85, 1, 2)]) * (image.size * 2)
        path = into / (file.parent.name * by_class) / f"{file.parent.name}-{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        image.resize(shape, Image.Resampling.BILINEAR, tuple(corners)).save(path, quality=98, subsampling=0)


def megabytes(paths: Iterable[Path]) -> float:
    """A file counts once, however many links it has."""
    return sum({(x := path.stat()).st_ino: x.st_size for path in paths if path.is_file()}.values()) / 1e6
