"""Reads delimited text as spreadsheets and people save it."""

import contextlib
import csv
import dataclasses
import itertools
import json
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TextIO

import charset_normalizer

from components.core.errors import InputError
from components.data.decoding.images import SUFFIXES
from components.data.tables.names import SPLIT_NAMES

MAX_BYTES = 2**30
_DELIMITERS = (",", ";", "\t", "|")
SPACE = " "
_UP_TO_SUFFIX = re.compile(rf'(.*?(?:{"|".join(map(re.escape, SUFFIXES))})"?)(?=\s|$)', re.IGNORECASE)
_NUMBER = re.compile(r"-?[\d.]+")
_TOP_LINES = 100  # searched for the header
WESTERN = "cp1252"
_WORKBOOKS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")  # how .xlsx, .ods and .xls begin
_PADDING = " \t\r\n\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}\x1a"


Cut = Callable[[str], list[str]]  # a line of a list with spaces into its cells, the path first


def _spaced(line: str) -> list[str]:
    """Paths and labels may hold spaces, so the path ends at its suffix, or else at the last space."""
    if match := _UP_TO_SUFFIX.match(line):
        return spaced_cells(match[1], line[match.end() :])
    return [cell.strip().strip('"') for cell in line.rsplit(None, 1)]


def spaced_cells(path: str, rest: str) -> list[str]:
    path = re.sub(r'^"(.*)"(\.\w+)$', r"\1\2", path)  # CVAT quotes the name, but not its suffix
    # "class 3" is one label, but "3 0" and "cat 0 0 31 31" are several columns.
    if sum(bool(_NUMBER.fullmatch(word)) for word in rest.split()) > 1:
        return [path.strip('"'), *rest.split()]
    return [cell.strip().strip('"') for cell in (path, rest)]


@dataclasses.dataclass(frozen=True)
class Table:
    path: Path
    encoding: str
    delimiter: str
    start: int  # lines above the first row
    ends_in_split: bool = False  # of a list with spaces: its last word is a column
    cut: Cut = _spaced

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """The rows that are not blank, each with its line number and its trimmed cells."""
        with opened(self.path, self.encoding) as file:
            if self.delimiter == SPACE:
                lines = itertools.islice(enumerate(file, 1), self.start, None)
                yield from ((line, cells) for line, text in lines if any(cells := self._cells(text)))
                return
            reader = _reader(itertools.islice(file, self.start, None), self.delimiter)
            line = self.start + 1
            try:
                for cells in reader:
                    if any(cells := _trimmed(cells)):
                        yield line, cells
                    line = self.start + reader.line_num + 1
            except csv.Error as error:
                raise InputError(
                    f"line {line} cannot be read ({error}). Check its quotation marks."
                ) from None

    def with_splits(self) -> "Table":
        """Tells `a.jpg cat test` from `a.jpg freight train`, by the last words of all rows."""
        if self.delimiter != SPACE:
            return self
        words = set()
        for _, cells in self.rows():
            if not cells[0].startswith("#") and cells[-1].casefold() != "split":
                *label, word = " ".join(cells[1:]).casefold().split() or [""]
                if not label or word not in SPLIT_NAMES:
                    return self
                words.add(word)
        return dataclasses.replace(self, ends_in_split=bool(words - {"train"}))

    def _cells(self, line: str) -> list[str]:
        if self.ends_in_split and len(parts := line.rsplit(None, 1)) > 1:
            return _trimmed([*self.cut(parts[0]), parts[1]])
        return _trimmed(self.cut(line))


def open_table(
    path: Path, encoding: str, is_image: Callable[[str], bool], rate_header: Callable[[list[str]], int]
) -> Table:
    """Finds a file's delimiter, and its first row below any title.

    That row is the best header above the first that names an image, or that one if nothing is rated above 0.
    """
    best, widest, above = ((0, 0, 0), ""), ((0, 0), _DELIMITERS[0]), dict[str, list[str]]()
    with opened(path, encoding) as file:
        for start in range(_TOP_LINES):
            line = file.readline(csv.field_size_limit() // 2)
            readings = {each: _trimmed(next(_reader(iter([line]), each), [])) for each in _DELIMITERS}
            data = [each for each, cells in readings.items() if any(map(is_image, cells))]
            if not data and any(map(is_image, line.split())) and not line.startswith("#"):
                readings[SPACE] = _trimmed(_spaced(line))
                data = [SPACE] if is_image(readings[SPACE][0]) and not best[0][0] else []
            if data:
                if best[0][0]:
                    break
                delimiter = max(data, key=lambda each: len(readings[each]))
                # A header in the user's own words is as wide as the rows.
                header = above.get(delimiter, [])
                named = len(header) == len(readings[delimiter]) > 2 and all(header)
                return Table(path, encoding, delimiter, start - named)
            for delimiter, cells in readings.items():
                if (rank := (rate_header(cells), start, len(cells))) > best[0] and rank[0]:
                    best = rank, delimiter
                if delimiter != SPACE and (width := (sum(map(bool, cells)), -start)) > widest[0]:
                    widest = width, delimiter
            above = readings
        if best[0][0]:
            return Table(path, encoding, best[1], best[0][1])
    # Neither names nor suffixes to go by: a list of ids.
    return Table(path, encoding, widest[1] if widest[0][0] > 1 else SPACE, -widest[0][1])


@contextlib.contextmanager
def opened(path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        with path.open(encoding=encoding, newline="") as file:
            yield file
    except UnicodeError:
        raise InputError(
            f"it is not text in {encoding}. Name its encoding with --manifest_encoding."
        ) from None


def text_of(path: Path, named: str | None) -> str:
    with opened(path, encoding_of(path, named)) as file:
        return file.read()


def _reader(lines: Iterator[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _trimmed(cells: list[str]) -> list[str]:
    return [cell.strip(_PADDING).strip() for cell in cells]


def encoding_of(path: Path, named: str | None) -> str:
    """A byte order mark decides, or else `named`. A guess would take some short UTF-8 files for Western."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_BYTES // 2**30} GiB. Drop the unused columns.")
    with path.open("rb") as file:
        start = file.read(4)
    if start in _WORKBOOKS:
        raise InputError("it is a workbook, and no text. Save it as CSV.")
    if (marked := json.detect_encoding(start)) != "utf-8":
        return marked
    if named:
        return named
    is_unicode = charset_normalizer.from_path(path, cp_isolation=[marked], threshold=math.inf)
    return marked if is_unicode else WESTERN
