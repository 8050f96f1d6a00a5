"""An image's size: its height and width, or one number for a square."""

import math
from collections.abc import Sequence

Size = int | tuple[int, int]
_STEP = 8  # px, so that a network's strides divide both sides


def size_of(given: int | str | Sequence[int | None]) -> Size:
    """Of what JSON, a flag or an array's shape gives."""
    parts = given.split("x") if isinstance(given, str) else [given] if isinstance(given, int) else given
    height, width = int(parts[0] or 0), int(parts[-1] or 0)
    return height if height == width else (height, width)


def shape_of(size: Size) -> tuple[int, int]:
    return size if isinstance(size, tuple) else (size, size)


def side_of(size: Size) -> float:
    """Of the square that has as many pixels."""
    return math.sqrt(math.prod(shape_of(size)))


def spelled(size: Size | Sequence[int]) -> str:
    return "x".join(map(str, dict.fromkeys(shape_of(size_of(size)))))


def times(size: Size, factor: float) -> Size:
    return size_of([round(factor * each) for each in shape_of(size)])


def scaled(size: Size, side: float) -> Size:
    """In the same proportions, with about the pixels of a square of this `side`."""
    if not isinstance(size, tuple):
        return round(side)
    return size_of([_STEP * max(1, round(each * side / side_of(size) / _STEP)) for each in size])


def central(size: Size, within: Sequence[int]) -> tuple[slice, slice]:
    """The rows and the columns."""
    rows, columns = (slice((x - y) // 2, (x + y) // 2) for x, y in zip(within, shape_of(size), strict=True))
    return rows, columns
