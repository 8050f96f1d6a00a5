"""Reads delimited text as spreadsheets and people save it."""

import codecs
import csv
import dataclasses
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from components.core.errors import InputError

MAX_BYTES = 2**30
_DELIMITERS = (",", ";", "\t", "|")
_TOP_LINES = 100  # searched for the header
_BLOCK = 1 << 20
# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
    ((codecs.BOM_UTF8,), "utf-8-sig"),
)
_PADDING = " \t\r\n\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}\x1a"


@dataclasses.dataclass(frozen=True)
class Table:
    path: Path
    encoding: str
    delimiter: str
    start: int  # lines above the first row

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """The rows that are not blank, each with its line number and its trimmed cells."""
        with self.path.open(encoding=self.encoding, newline="") as file:
            reader, line = _reader(itertools.islice(file, self.start, None), self.delimiter), self.start + 1
            try:
                for cells in reader:
                    if any(cells := _trimmed(cells)):
                        yield line, cells
                    line = self.start + reader.line_num + 1
            except csv.Error as error:
                raise InputError(
                    f"line {line} cannot be read ({error}). Check its quotation marks."
                ) from None


def open_table(
    path: Path, is_data: Callable[[list[str]], bool], rate_header: Callable[[list[str]], int]
) -> Table:
    """Finds a file's encoding, its delimiter, and its first row below any title.

    That row is the best header above the first row of data, or the row of data if nothing is rated above 0.
    """
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_BYTES // 2**30} GiB. Drop the unused columns.")
    encoding = _encoding(path)
    best = (0, 0, 0), _DELIMITERS[0]
    with path.open(encoding=encoding, newline="") as file:
        for start in range(_TOP_LINES):
            line = file.readline(csv.field_size_limit() // 2)
            readings = {each: _trimmed(next(_reader(iter([line]), each), [])) for each in _DELIMITERS}
            if data := [each for each, cells in readings.items() if is_data(cells)]:
                if not best[0][0]:
                    return Table(path, encoding, max(data, key=lambda each: len(readings[each])), start)
                break
            for delimiter, cells in readings.items():
                if (rank := (rate_header(cells), start, len(cells))) > best[0] and rank[0]:
                    best = rank, delimiter
    return Table(path, encoding, best[1], best[0][1])


def _reader(lines: Iterator[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _trimmed(cells: list[str]) -> list[str]:
    return [cell.strip(_PADDING).strip() for cell in cells]


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(4096)
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError("it is a workbook or an archive, not text. Save it as CSV UTF-8.")
    candidates = [encoding for marks, encoding in _MARKS if head.startswith(marks)][:1]
    if not candidates and head.count(0) > len(head) / 8:
        candidates = ["utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"]
    for encoding in candidates or ["utf-8", "cp1252"]:
        try:
            with path.open(encoding=encoding) as text:
                if not any("\0" in block for block in iter(lambda: text.read(_BLOCK), "")):
                    return encoding
        except UnicodeError:
            continue
    raise InputError("it is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8.")
