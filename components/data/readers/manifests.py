"""Reads a manifest: a row for each image, with its path and label, and perhaps its split and group."""

import functools
import itertools
import random
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from components.core import console
from components.core.errors import InputError
from components.data.classes import MINUS_ONE, as_unicode, hides_labels
from components.data.decoding import crops
from components.data.readers import boxes
from components.data.readers.listing import Entry, Listing, Location
from components.data.readers.locating import Locator
from components.data.tables import cells as labeling
from components.data.tables import columns, delimited, json_records, lists, names
from components.data.tables.columns import is_image

SUFFIXES = (".csv", ".tsv", ".txt", *json_records.SUFFIXES)
_SYNSETS = "synsets.txt"  # whose lines CVAT's lists number
_SAMPLE = 200


def identify(location: Location, digest_of: Callable[[Path], str]) -> Iterator[object]:
    for entry in Manifest(location).entries():
        file = Path(crops.parsed(entry.path)[0])
        group = None if entry.group == str(file) else entry.group
        yield as_unicode(Path(entry.path).name), digest_of(file), entry.label, entry.split, group


def read(location: Location) -> Listing:
    manifest, count, labels = Manifest(location), 0, set()
    for entry in console.counted(manifest.entries(), "listing"):
        count += 1
        labels.add(entry.label or "")
    if location.wants_labels:
        labeling.check_classes(labels - {""}, count)
    return Listing(count, frozenset(labels - {""}), manifest.entries, tuple(manifest.warnings))


class Manifest:
    def __init__(self, location: Location, inside_data: bool = False, guess: bool = True) -> None:
        """With `guess`, a table's only other column is the label, whatever its name."""
        self._location, self._locator = location, Locator(location, inside_data)
        self._table, self.warnings = table_at(location), dict[str, None]()  # an ordered set
        if isinstance(self._table, delimited.Table):
            self._table = lists.fitted(self._table, self._locator.finds).with_splits()
        _, first = next(self._table.rows(), (0, []))
        self._width, self._header = len(first), first if self._is_header(first) else None
        sample, whole = self._sample()
        if self._header is None:
            self._columns = columns.unnamed(first, sample, location, self._locator.finds)
        else:
            self._columns = columns.named(first, sample, location, self._locator.finds, guess)
        self.boxed = "x" in self._columns.roles
        if inside_data and not ("label" in self._columns.roles or self._columns.one_hot or self.boxed):
            raise columns.NoSuchColumn("it has no column of labels; --manifest_label_column names one.")
        if inside_data and self._numbers_classes(sample):
            raise columns.NoSuchColumn(
                "it seems to number the classes. If not, give it in place of the folder."
            )
        self._labels = labeling.Labels(self._columns, sample, location.wants_labels)
        for line, cells in itertools.islice(self._rows(), _SAMPLE):
            self._row(line, cells)  # a broken table is a better reason than the missing files that follow
        self._locator.settle([path for row in sample if (path := row[self._columns.roles["path"]])], whole)
        self.warnings |= dict.fromkeys(self._columns.warnings + self._locator.warnings)
        if self._table.encoding == delimited.WESTERN and not location.encoding:
            self.warnings[self._western_warning()] = None

    def entries(self) -> Iterator[Entry]:
        if self.boxed:
            return boxes.entries(self.boxed_rows())
        return itertools.starmap(self._entry, self._rows())

    def boxed_rows(self) -> Iterator[boxes.Boxed]:
        roles = self._columns.roles
        for line, cells in self._rows():
            box = boxes.box_of([cells[roles[name]] for name in crops.COLUMNS], f"line {line}")
            frame = [cells[roles[name]] if name in roles else "" for name in columns.FRAME]
            width, height = (int(x[0]) if (x := re.match(r"\d+", each)) else 0 for each in frame)
            yield boxes.Boxed(self._entry(line, cells), box, (width, height))

    def _entry(self, line: int, cells: list[str]) -> Entry:
        written, label, split, group = self._row(line, cells)
        path = self._locator.locate(written, line, label, split)
        return Entry(str(path), path, label, split, group)

    def _numbers_classes(self, sample: list[list[str]]) -> bool:
        """As `0 cat` and `1 dog` in a labels.txt do, which say nothing of 0.jpg and 1.jpg."""
        roles = self._columns.roles
        if "label" not in roles or self._location.label_columns or names.split_in(self._location.path.stem):
            return False
        distinct = len({row[roles["label"]] for row in sample}) == len(sample) > 1
        return distinct and all(row[roles["path"]].isdecimal() for row in sample)

    def _is_header(self, first: list[str]) -> bool:
        if isinstance(self._table, json_records.Records):
            return True
        if any(map(is_image, first)):
            return False
        return bool(columns.rate_header(first, self._location)) or not any(map(self._locator.finds, first))

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        for line, cells in self._table.rows():
            if cells != self._header and not self._is_comment(cells):
                yield line, cells + [""] * (self._width - len(cells))

    def _is_comment(self, cells: list[str]) -> bool:
        """A class's name may begin with # too, but its row names an image."""
        if not cells[0].startswith("#") or any(map(is_image, cells)):
            return False
        return self._table.delimiter == delimited.SPACE or not any(
            map(self._locator.finds, filter(None, cells[1:]))
        )

    def _sample(self) -> tuple[list[list[str]], bool]:
        """Rows from all of the table, and whether they are all."""
        sample, rng, count = list[list[str]](), random.Random(0), 0
        for count, (_, cells) in enumerate(console.counted(self._rows(), "listing"), 1):
            if count <= _SAMPLE:
                sample.append(cells)
            elif (place := int(rng.random() * count)) < _SAMPLE:
                sample[place] = cells
        return sample, count <= _SAMPLE

    def _row(self, line: int, cells: list[str]) -> tuple[str, str | None, str | None, str | None]:
        """The path as written, the label, the split and the group."""
        if any(cells[self._width :]):
            raise InputError(
                f"line {line} has {len(cells)} cells, and the first row has {self._width}. Put quotation "
                f"marks around a value that holds {self._table.delimiter!r}."
            )
        row = {role: cells[at] for role, at in self._columns.roles.items()}
        if any("\n" in value or "\r" in value for value in row.values()):
            raise InputError(f"line {line} has a value that runs on to the next. Check its quotation marks.")
        if not row["path"]:
            raise InputError(f"line {line} has no path. Fill it in, or delete the row.")
        label = self._labels.of(line, cells)
        if label in MINUS_ONE and self._hides_labels:
            self.warnings["the label -1 is read as no label."], label = None, ""
        named = self._value("label", self._synsets.get(label, label))
        split, group = (self._value(role, row.get(role, "")) for role in ("split", "group"))
        known = split and names.plain_split(split)
        if self._location.labeled and split and not known:
            raise InputError(f"line {line} has the split {split!r}. Give train, validation, test or nothing.")
        return row["path"], named, known or None, group

    @functools.cached_property
    def _hides_labels(self) -> bool:
        return hides_labels({self._labels.of(*row) for row in self._rows()} - {""})

    @functools.cached_property
    def _synsets(self) -> dict[str, str]:
        if not (path := self._location.path.with_name(_SYNSETS)).is_file():
            return {}
        lines = delimited.text_of(path, self._location.encoding).splitlines()
        return {str(number): line.strip() for number, line in enumerate(lines)}

    def _value(self, role: str, value: str) -> str | None:
        if value in names.MISSING:
            self.warnings[f"the {role} {value!r} is read as an empty cell."] = None
            return None
        return value if value and not names.is_unlabeled(value) else None

    def _western_warning(self) -> str:
        """Any bytes pass for Windows-1252, so only the user can tell whether it was."""
        labels = (self._row(*row)[1] or "" for row in self._rows())
        cells = (cell for _, row in self._table.rows() for cell in row)
        example = next((each for each in itertools.chain(labels, cells) if not each.isascii()), "")
        return (
            f"it is not Unicode, so it is read as Windows-1252, which gives {example!r}. If that is garbled, "
            "name the encoding, as in --manifest_encoding=cp1251."
        )


def table_at(location: Location) -> delimited.Table | json_records.Records:
    path, encoding = location.path, delimited.encoding_of(location.path, location.encoding)
    if path.suffix.lower() in json_records.SUFFIXES:
        return json_records.Records(path, encoding)
    rate = functools.partial(columns.rate_header, location=location)
    return delimited.open_table(path, encoding, is_image, rate)
