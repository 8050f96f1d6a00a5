"""Reads delimited text as spreadsheets and people save it."""

import contextlib
import csv
import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TextIO

import charset_normalizer

from components.core.errors import InputError

MAX_BYTES = 2**30
_DELIMITERS = (",", ";", "\t", "|")
_TOP_LINES = 100  # searched for the header
WESTERN = "cp1252"
# Left free, charset-normalizer garbles short Western files.
_UNICODE = ["utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be"]
_PADDING = " \t\r\n\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}\x1a"


@dataclasses.dataclass(frozen=True)
class Table:
    path: Path
    encoding: str
    delimiter: str
    start: int  # lines above the first row

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """The rows that are not blank, each with its line number and its trimmed cells."""
        with _open(self.path, self.encoding) as file:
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


def check_encoding(name: str | None) -> None:
    try:
        "".encode("utf-8" if name is None else name)
    except (LookupError, ValueError):
        raise InputError(f"--manifest_encoding must be an encoding, such as cp1251; got {name!r}.") from None


def open_table(
    path: Path,
    is_data: Callable[[list[str]], bool],
    rate_header: Callable[[list[str]], int],
    encoding: str | None = None,
) -> Table:
    """Finds a file's delimiter, and its first row below any title. `encoding` serves if it is not Unicode.

    That row is the best header above the first row of data, or the row of data if nothing is rated above 0.
    """
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_BYTES // 2**30} GiB. Drop the unused columns.")
    encoding = _encoding(path, encoding)
    best = (0, 0, 0), _DELIMITERS[0]
    with _open(path, encoding) as file:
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


@contextlib.contextmanager
def _open(path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        with path.open(encoding=encoding, newline="") as file:
            yield file
    except UnicodeError:
        raise InputError(f"it is not text in {encoding}. Correct --manifest_encoding.") from None


def _reader(lines: Iterator[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _trimmed(cells: list[str]) -> list[str]:
    return [cell.strip(_PADDING).strip() for cell in cells]


def _encoding(path: Path, named: str | None) -> str:
    # Lists of paths look messy in any encoding, so the library's scores rule nothing out and only break ties.
    candidates = _UNICODE if named else [*_UNICODE, WESTERN]
    readings = charset_normalizer.from_path(path, cp_isolation=candidates, threshold=math.inf)
    # Read in the wrong width, text has NULs or no ASCII at all.
    texts = [each.encoding for each in readings if "\0" < min(str(each), default=" ") < "\x80"]
    best = min(texts, key=lambda each: (each != "utf_8", each != WESTERN), default=named)
    if not best:
        raise InputError(
            "it is not text in Unicode or Windows-1252. Save it as CSV UTF-8, or name its encoding with "
            "--manifest_encoding."
        )
    return "utf_8_sig" if best == "utf_8" else best
