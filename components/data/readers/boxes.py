"""Turns boxes of any format into one listing of crops, and reads those of YOLO and Pascal VOC."""

import collections
import contextlib
import functools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from xml.etree import ElementTree

from components.core.errors import InputError
from components.data.decoding import formats
from components.data.decoding.crops import Box, Crop, Sheet, named
from components.data.decoding.errors import UnreadableImage
from components.data.readers.listing import Entry, Location
from components.data.tables import delimited

NAMES = re.compile(r"(^|/)(data(set)?\.ya?ml|classes\.txt|obj\.names)$")  # YOLO's classes
_MASKS = re.compile(r"(^|/)(segmentation\w*|masks?)/", re.IGNORECASE)
_NUMBERS = re.compile(r"\s*([-+\d.eE]+\s+){3,}[-+\d.eE]+\s*")


class Boxed(NamedTuple):
    picture: Entry  # with the box's label
    box: Box
    frame: tuple[float, float] | None = None  # the width and the height that the box was drawn on


def box_of(cells: Sequence[Any], where: str) -> Box:
    with contextlib.suppress(ValueError):
        x, y, width, height = found = [float(str(each).replace(",", ".")) for each in cells]
        if all(abs(each) < 1e9 for each in found):
            return x, y, width, height
    raise InputError(
        f"{where} has the box {list(cells)}. Give four numbers of pixels: x, y, width and height."
    )


def entries(rows: Iterable[Boxed]) -> Iterator[Entry]:
    """Those of one picture come together, and are one group unless the data has its own."""
    pictures = collections.defaultdict(list)
    for row in rows:
        pictures[row.picture.path].append(row)
    for path, own in pictures.items():
        fault, boxes = None, [row.box for row in own]
        try:
            boxes = _upright(Path(path), boxes, own[0].frame) if own[0].frame else boxes
        except UnreadableImage as error:
            fault = UnreadableImage(error.reason)
        sheet = Sheet(Path(path), boxes)
        for at, ((each, _, _), box) in enumerate(zip(own, boxes, strict=True)):
            yield Entry(
                named(path, box), fault or Crop(sheet, at), each.label, each.split, each.group or path
            )


def _upright(file: Path, boxes: Sequence[Box], frame: tuple[float, float]) -> list[Box]:
    """Labeling tools show a picture upright. Only a `frame` on its side tells of one that did not."""
    (width, height), turn = formats.upright_size(file)
    if frame == (1, 1):
        return [(x * width, y * height, w * width, h * height) for x, y, w, h in boxes]
    if frame == (width, height):
        return list(boxes)
    if frame != (height, width) or turn < 5:
        raise UnreadableImage("its boxes were drawn on a picture of another size")
    return [
        (width - y - h if turn in (6, 7) else y, height - x - w if turn in (7, 8) else x, h, w)
        for x, y, w, h in boxes
    ]


def annotated(images: Sequence[str], files: Sequence[str]) -> dict[str, str]:
    """The text and XML files that are named like an image, each with that. All are paths below one folder."""
    by_stem = collections.defaultdict(list)
    for file in (each for each in images if not _MASKS.search(each)):
        by_stem[PurePath(file).stem].append(file)
    own = (x for x in files if x.lower().endswith((".txt", ".xml")) and PurePath(x).stem in by_stem)
    # `labels/val/7.txt` is of `images/val/7.jpg`, and not of `images/train/7.jpg`.
    return {x: max(by_stem[PurePath(x).stem], key=functools.partial(_nearness, x)) for x in own}


def beside(images: Mapping[str, str], files: Sequence[str], location: Location) -> list[Boxed]:
    """Of the `annotated` images."""
    found, settings = list[Boxed](), _settings([x for x in files if images and NAMES.search(x)], location)
    for file, image in images.items():
        try:
            path, picture = location.path / file, location.path / image
            rows = _voc(path) if file.lower().endswith(".xml") else _yolo(path, settings)
            found += [Boxed(Entry(str(picture), picture, label), *rest) for label, *rest in rows]
        except (ValueError, LookupError, TypeError, ElementTree.ParseError) as error:
            if found or "labels" in PurePath(file).parts:  # else it may be any other note on that image
                raise InputError(f"{file} is not as YOLO or Pascal VOC write boxes: {error!r}.") from None
            return []
    return found


def _nearness(other: str, one: str) -> tuple[int, int]:
    own, others = ({*PurePath(each).parent.parts} for each in (one, other))
    return len(own & others), -len(own)


def _settings(files: Sequence[str], location: Location) -> dict[str, Any]:
    import yaml  # slow to import

    for path in (location.path / file for file in sorted(files, key=lambda x: (x[-2:] != "ml", len(x)))):
        with delimited.opened(path, delimited.encoding_of(path, location.encoding)) as file:
            try:
                found = (
                    yaml.load(file, yaml.BaseLoader) if path.suffix[-2:] == "ml" else {"names": list(file)}
                )
            except yaml.YAMLError as error:
                raise InputError(f"{path.name} cannot be read: {' '.join(str(error).split())}") from None
        if isinstance(found, dict) and isinstance(names := found.get("names"), list | dict):
            pairs = names.items() if isinstance(names, dict) else enumerate(names)
            return found | {"names": {str(number): str(name).strip() for number, name in pairs}}
    return {}


def _yolo(path: Path, settings: Mapping[str, Any]) -> Iterator[tuple[str | None, Box, tuple[int, int]]]:
    """A line is a class, and a box's middle and sides as shares of the picture's; or a polygon."""
    for line in filter(str.strip, path.read_text("utf-8-sig").splitlines()):
        if not _NUMBERS.fullmatch(line):
            raise ValueError(line[:80])
        number, *values = [-1.0] * (len(line.split()) == 4) + list(map(float, line.split()))
        x, y, width, height = values[:4]
        box = x - width / 2, y - height / 2, width, height
        if len(values) > 5 and "kpt_shape" not in settings:
            across, down = values[:-1:2], values[1::2]
            box = min(across), min(down), max(across) - min(across), max(down) - min(down)
        if not (number.is_integer() and math.fsum(map(abs, values[:4])) <= 5):
            raise ValueError(line[:80])
        label = str(int(number)) if number >= 0 else None
        yield label and (settings["names"][label] if settings else label), box, (1, 1)


def _voc(path: Path) -> Iterator[tuple[str | None, Box, tuple[float, float] | None]]:
    """Its pixels count from 1, and a box includes both corners."""
    root = ElementTree.parse(path).getroot()
    width, height = (float(root.findtext(f"size/{each}") or 0) for each in ("width", "height"))
    for each in root.iterfind("object[bndbox]"):
        corners = [each.findtext(f"bndbox/{x}") for x in ("xmin", "ymin", "xmax", "ymax")]
        left, top, right, bottom = box_of(corners, path.name)
        box = left - 1, top - 1, right - left + 1, bottom - top + 1
        yield (
            (each.findtext("name") or "").strip() or None,
            box,
            (width, height) if width and height else None,
        )
