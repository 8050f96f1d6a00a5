"""The boxes of one picture, which is decoded once for all of them."""

import collections
import dataclasses
import re
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from PIL import Image

from components.data.decoding.errors import UnreadableImage
from components.data.decoding.rasters import Raster

Box = tuple[float, float, float, float]  # x, y, width and height, in pixels of the upright picture
Original = Image.Image | Raster
COLUMNS = ("x", "y", "width", "height")
_MOST_WAITING = 16  # pictures, since a reader may pass over some of their boxes
_waiting = collections.deque[dict]()


def cells(box: Box) -> list[str]:
    return [f"{round(each, 2) + 0.0:.10g}" for each in box]


def named(path: str, box: Box) -> str:
    """As a W3C media fragment."""
    return f"{path}#xywh={','.join(cells(box))}"


def parsed(name: str) -> tuple[str, Box | None]:
    if not (found := re.fullmatch(r"(.*)#xywh=([-\d.]+),([-\d.]+),([-\d.]+),([-\d.]+)", name, re.DOTALL)):
        return name, None
    return found[1], (float(found[2]), float(found[3]), float(found[4]), float(found[5]))


class Sheet:
    """Cuts all of its `boxes` when the first is asked for, and keeps each until it is taken."""

    def __init__(self, file: Path, boxes: Sequence[Box]) -> None:
        self._file, self._boxes, self._lock = file, boxes, threading.Lock()
        self._cuts: dict[int, Original | UnreadableImage] = {}

    def take(self, at: int, decode: Callable[[Path], Original]) -> Original:
        with self._lock:
            if (found := self._cuts.pop(at, None)) is None:
                try:
                    whole = decode(self._file)
                    cuts = {number: _cut(whole, box) for number, box in enumerate(self._boxes)}
                except UnreadableImage as error:
                    cuts = dict.fromkeys(range(len(self._boxes)), UnreadableImage(error.reason))
                found, self._cuts = cuts.pop(at), cuts
                _waiting.append(cuts)
                if len(_waiting) > _MOST_WAITING:
                    _waiting.popleft().clear()
        if isinstance(found, UnreadableImage):
            raise found
        return found


@dataclasses.dataclass(frozen=True)
class Crop:
    sheet: Sheet
    at: int


def _cut(whole: Original, box: Box) -> Original | UnreadableImage:
    """Rounded and clipped."""
    whole = whole.upright() if isinstance(whole, Raster) else whole
    width, height = whole.size
    left, top = max(0, round(box[0])), max(0, round(box[1]))
    right, bottom = min(width, round(box[0] + box[2])), min(height, round(box[1] + box[3]))
    if right <= left or bottom <= top:
        return UnreadableImage("its box is empty, or outside the picture")
    if isinstance(whole, Raster):
        return dataclasses.replace(whole, values=whole.values[top:bottom, left:right].copy())
    return whole.crop((left, top, right, bottom))
