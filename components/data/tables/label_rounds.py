"""Reads the tables of `path,label,purpose` that label images of the target."""

import bisect
import dataclasses
import difflib
import filecmp
import functools
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from components.core.errors import InputError
from components.data.classes import MINUS_ONE, as_unicode, class_key, folded
from components.data.decoding import crops
from components.data.readers import boxes, locating, manifests
from components.data.readers.listing import Location
from components.data.store import NO_CLASS, NO_LABEL
from components.data.tables import cells as labeling
from components.data.tables import columns, names

PICTURE = "fingerprint"  # a column
NONE_OF_THESE = "none of these"  # a label, unless it is a class
_SAMPLE = 200  # rows
_MARK = "px-"  # keeps a spreadsheet from taking a hash for a number
_PICTURE_CELL = re.compile(f"{_MARK}((?:[0-9a-f]{{2}}){{8,16}})")


def picture_cell(digest: str) -> str:
    return _MARK + digest


@dataclasses.dataclass(frozen=True)
class Row:
    line: int
    path: str
    label: str
    purpose: str | None  # a split
    picture: str = ""  # the hash of its pixels
    others: Mapping[str, str] = dataclasses.field(default_factory=dict)  # cells, by their column
    has_label_column: bool = True

    def has_no_class(self, classes: Mapping[str, int]) -> bool:
        return class_key(self.label) == class_key(NONE_OF_THESE) not in classes

    def is_blank(self, classes: Mapping[str, int]) -> bool:
        """As programs write a missing value, unless a class has that name."""
        missing = self.label in names.MISSING or self.label in MINUS_ONE
        return not self.label or (missing and class_key(self.label) not in classes)

    def class_among(self, classes: Mapping[str, int], spelled: Sequence[str]) -> int:
        """As in `Dataset.labels`. `classes` are by their keys. A spreadsheet's apostrophe may lead."""
        if self.is_blank(classes) or self.has_no_class(classes):
            return NO_LABEL if self.is_blank(classes) else NO_CLASS
        for key in (class_key(self.label), class_key(self.label.removeprefix("'"))):
            if key in classes:
                return classes[key]
        (nearest,) = difflib.get_close_matches(class_key(self.label), classes, 1, cutoff=0)
        raise InputError(
            f"line {self.line} has the label {self.label!r}, which is no class. The nearest is "
            f"{spelled[classes[nearest]]!r}."
        )


def read(file: Path, encoding: str | None) -> Iterator[Row]:
    """The rows that have a label."""
    return (row for row in read_all(file, encoding) if row.label)


def read_all(file: Path, encoding: str | None, answers: bool = False) -> Iterator[Row]:
    """A model's `answers` may have a column for each class in place of the label."""
    location = Location(str(file.absolute()), file.parent, labeled=not answers, encoding=encoding)
    table = manifests.table_at(location)
    rows = table.rows()
    _, header = next(rows, (0, []))
    picture_at, purpose_at = (
        next((at for at, name in enumerate(header) if folded(name) == own), None)
        for own in (PICTURE, "purpose")
    )
    sample = [cells + [""] * len(header) for _, cells in itertools.islice(table.rows(), 1, _SAMPLE)]
    try:
        known = columns.named(header, sample, location, columns.is_image, guess=False)
    except columns.NoSuchColumn:
        known = columns.Columns({})
    if answers and "path" in known.roles:
        known = columns.Columns(known.roles)
    elif "label" not in known.roles and not known.one_hot:
        raise InputError(f"its first row must name the columns: path,label{',purpose' * (not answers)}.")
    path_at = known.roles["path"]
    label_at = known.roles.get("label")
    labels = labeling.Labels(known, sample, True)
    purpose_at = known.roles.get("split") if purpose_at is None else purpose_at
    others = {
        name if name and header.index(name) == at else f"column {at + 1}": at
        for at, name in enumerate(header)
        if at not in (path_at, label_at, purpose_at, picture_at, *known.one_hot)
    }
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise InputError(f"line {line} has more cells than the first row. Check its quotation marks.")
        whole = cells + [""] * len(header)
        if cells == header or not any(cells):
            continue
        label, purpose = labels.of(line, whole), "" if purpose_at is None else whole[purpose_at]
        if not (split := names.plain_split(purpose)) and purpose:
            raise InputError(f"line {line} has the purpose {purpose!r}. Give train, validation or test.")
        label = "" if names.is_unlabeled(label) else label
        picture = picture_at is not None and _PICTURE_CELL.fullmatch(whole[picture_at])
        path = locating.as_file(whole[path_at])
        if "x" in known.roles:
            box = boxes.box_of([whole[known.roles[x]] for x in crops.COLUMNS], f"line {line}")
            path = crops.named(path, box)
        rest = {name: whole[at] for name, at in others.items()}
        yield Row(line, path, label, split, picture[1] if picture else "", rest, label_at is not None)


class Finder:
    """Finds the image whose path ends most like a written one, so the data and the table may have moved."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths

    @functools.cached_property
    def _sorted(self) -> list[tuple[list[str], int]]:
        return sorted((_parts(path), index) for index, path in enumerate(self._paths))

    def agreement(self, row: Row) -> int:
        """In how many parts the best path ends as the row's does."""
        at = bisect.bisect(self._sorted, (wanted := _parts(row.path),))
        return max(
            (_agreement(wanted, parts) for parts, _ in self._sorted[max(0, at - 1) : at + 1]), default=0
        )

    def find(self, row: Row) -> int:
        wanted, count = _parts(row.path), self.agreement(row)
        start, stop = (
            side(self._sorted, wanted[:count], key=lambda each: each[0][:count])
            for side in (bisect.bisect_left, bisect.bisect_right)
        )
        found = self._sorted[start:stop] if count else []
        found = [each for each in found if as_unicode(self._paths[each[1]]).endswith(row.path)] or found
        # A bare name means the file at the top, if there is one above all others of that name.
        depths = [len(parts) for parts, _ in found]
        if len(found) > 1 and count == len(wanted) and depths.count(min(depths)) == 1:
            found = [found[depths.index(min(depths))]]
        if len(found) > 1:
            first, second = (self._paths[index] for _, index in found[:2])
            raise InputError(f"line {row.line} names {row.path!r}, which could be {first} or {second}.")
        # Another folder's file of the same name is no image of the target.
        if not found or (Path(row.path).is_absolute() and _is_another(row.path, self._paths[found[0][1]])):
            raise InputError(f"line {row.line} names {row.path!r}, which is no image of the target.")
        return found[0][1]


def _parts(path: str) -> list[str]:
    """From the file's name up."""
    parts = re.split(r"[/\\]", as_unicode(path).encode(errors="backslashreplace").decode())
    return [folded(part) for part in reversed(parts) if part not in ("", ".", "..")] or [""]


def _agreement(one: list[str], other: list[str]) -> int:
    pairs = list(zip(one, other, strict=False))
    return next((count for count, (own, others) in enumerate(pairs) if own != others), len(pairs))


def _is_another(written: str, found: str) -> bool:
    try:
        return not filecmp.cmp(written, found, shallow=False)
    except (OSError, ValueError):
        return False
