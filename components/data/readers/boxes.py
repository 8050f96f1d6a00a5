"""Turns boxes of any format into one listing of crops, and reads those of YOLO and Pascal VOC."""

import collections
import contextlib
import functools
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
from components.data.tables import delimited, names

_NAMES = re.compile(r"(\.ya?ml|\.names|(^|/)(classes\.txt|_darknet\.labels))$")  # of YOLO's classes
_NUMBER = r"[-+]?[\d.]+([eE][-+]?\d+)?"
_LINE = re.compile(rf"\s*-?\d+(\.0*)?([ \t]+{_NUMBER}){{4,}}\s*")
_CLASSLESS = re.compile(r"(\s*[01]?\.\d+){4}\s*")


class Boxed(NamedTuple):
    picture: Entry  # with the box's label
    box: Box
    frame: tuple[float, float]  # the width and the height that the box was drawn on; 0 where unknown


def box_of(cells: Sequence[Any], where: str) -> Box:
    with contextlib.suppress(ValueError):
        x, y, width, height = found = [float(str(each).replace(",", ".")) for each in cells]
        if all(abs(each) < 1e9 for each in found):
            return x, y, width, height
    raise InputError(f"{where} has the box {list(cells)}. Give four numbers of pixels.")


def entries(rows: Iterable[Boxed]) -> Iterator[Entry]:
    """Those of one picture come together, and are one group unless the data has its own."""
    pictures = collections.defaultdict(list)
    for row in rows:
        pictures[row.picture.path].append(row)
    for path, own in pictures.items():
        fault, boxes = None, [row.box for row in own]
        try:
            boxes = _upright(Path(path), boxes, own[0].frame) if all(own[0].frame) else boxes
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


def annotated(images: Sequence[str], files: Sequence[str], root: Path) -> dict[str, str]:
    """The text and XML files that are named like an image, each with that, if any of them has a box."""
    by_stem = collections.defaultdict(list)
    for file in images:
        by_stem[PurePath(file).stem].append(file)
    own = [x for x in files if x.lower().endswith((".txt", ".xml")) and PurePath(x).stem in by_stem]
    if not any(_has_boxes(root, file) for file in own):
        return {}
    return {x: max(by_stem[PurePath(x).stem], key=functools.partial(_nearness, x)) for x in own}


def _has_boxes(root: Path, file: str) -> bool:
    with contextlib.suppress(OSError), (root / file).open(encoding="utf-8-sig", errors="replace") as text:
        line, *_ = (start := text.read(2**16)).strip().partition("\n")
        classless = "labels" in PurePath(file).parts and _CLASSLESS.fullmatch(line)
        return bool("<bndbox" in start or _LINE.fullmatch(line) or classless)
    return False


def _nearness(file: str, image: str) -> tuple[int, bool, int]:
    """`labels/val/7.txt` is of `images/val/7.jpg`, and not of `images/train/7.jpg` or `depth/val/7.png`."""
    own, others = ({*PurePath(each).parent.parts} for each in (image, file))
    return len(own & others), any(map(names.is_main, own)), -len(own)


def beside(images: Mapping[str, str], files: Sequence[str], location: Location) -> Iterator[Boxed]:
    """Of the `annotated` images. A list such as `val.txt` holds its images out."""

    def text(file: str) -> str:
        return delimited.text_of(location.path / file, location.encoding)

    splits, settings = dict[str, str | None](), dict[str, Any]()
    for file in sorted(files, key=lambda x: (x[-2:] != "ml", len(x))):
        if (split := names.plain_split(PurePath(file).stem)) not in (None, "train") and file.endswith(".txt"):
            splits |= {PurePath(line.strip()).stem: split for line in text(file).splitlines()}
        if not settings and _NAMES.search(file):
            settings = _settings(text(file), file[-2:] == "ml")
    for file, image in images.items():
        picture, split = location.path / image, splits.get(PurePath(image).stem)
        try:
            rows = _voc(text(file)) if file.lower().endswith(".xml") else _yolo(text(file), settings)
            for label, box, frame in rows:
                yield Boxed(Entry(str(picture), picture, label, split), box, frame)
        except (InputError, ValueError, ElementTree.ParseError) as error:
            raise InputError(f"{file} is not as YOLO or Pascal VOC write boxes: {error}") from None


def _settings(text: str, is_yaml: bool) -> dict[str, Any]:
    import yaml  # slow to import

    with contextlib.suppress(yaml.YAMLError):  # it may be about anything
        found = yaml.load(text, yaml.BaseLoader) if is_yaml else {"names": text.splitlines()}
        if isinstance(found, dict) and isinstance(given := found.get("names"), list | dict):
            pairs = given.items() if isinstance(given, dict) else enumerate(given)
            return found | {"names": {str(number): str(name).strip() for number, name in pairs}}
    return {}


def _yolo(text: str, settings: Mapping[str, Any]) -> Iterator[tuple[str | None, Box, tuple[int, int]]]:
    """A line is a class, and a box's middle and sides as shares of the picture's; or a polygon."""
    for line in filter(str.strip, text.splitlines()):
        number, *words = (line := "-1 " * bool(_CLASSLESS.fullmatch(line)) + line).split()
        if not _LINE.fullmatch(line) or max((values := list(map(float, words)))[:4]) > 2:
            raise ValueError(f"{line[:80]!r} is no class with four shares of the picture.")
        x, y, width, height = values[:4]
        box = x - width / 2, y - height / 2, width, height
        # Else the rest are key points, or a tracker's confidence and whole id.
        tracked = len(words) == 6 and words[-1].isdecimal()
        if len(words) > 5 and not (len(words) % 2 or tracked or max(values) > 1.5 or "kpt_shape" in settings):
            across, down = values[::2], values[1::2]
            box = min(across), min(down), max(across) - min(across), max(down) - min(down)
        label = None if number.startswith("-") else number.partition(".")[0]
        if label and settings and label not in settings["names"]:
            raise ValueError(f"it has the class {label}, and {len(settings['names'])} classes have names.")
        yield label and (settings["names"][label] if settings else label), box, (1, 1)


def _voc(text: str) -> Iterator[tuple[str | None, Box, tuple[float, float]]]:
    """Its pixels count from 1, and a box includes both corners."""
    root = ElementTree.fromstring(text)
    width, height = (float(root.findtext(f"size/{each}") or 0) for each in ("width", "height"))
    for each in root.iterfind("object[bndbox]"):
        corners = [each.findtext(f"bndbox/{x}") for x in ("xmin", "ymin", "xmax", "ymax")]
        left, top, right, bottom = box_of(corners, "it")
        box = left - 1, top - 1, right - left + 1, bottom - top + 1
        yield (each.findtext("name") or "").strip() or None, box, (width, height)
