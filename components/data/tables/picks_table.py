"""The table that `pipeline.label` writes, and that people fill in."""

import contextlib
import csv
import io
from collections.abc import Sequence
from pathlib import Path

from components.core.errors import InputError
from components.core.files import exclusively, write_text
from components.data.classes import as_unicode
from components.data.tables import label_rounds
from components.data.tables.label_rounds import PICTURE, Row, picture_cell
from export.standalone import as_cell

SUGGESTION, REMARK = "suggestion", "remark"  # columns
NEW_CLASS, SKIPPED = "new class", "skipped"  # remarks


def blank(path: str, picture: bytes, purpose: str | None, suggestion: str = "") -> Row:
    text = as_unicode(path).encode(errors="backslashreplace").decode()
    return Row(0, text, "", purpose, picture.hex(), {SUGGESTION: suggestion})


def locked(table: Path) -> contextlib.AbstractContextManager[object]:
    """Two writers would each drop the other's answers."""
    refusal = f"{table} is in use by another labeling command. End that, or choose another --output."
    return exclusively(table.with_name(f".{table.name}.lock"), refusal)


def read(table: Path) -> list[Row]:
    """A file that is no such table is never written over."""
    try:
        return list(label_rounds.read_all(table, None)) if table.exists() and table.stat().st_size else []
    except InputError as error:
        raise InputError(f"{table} would be written over, but {error} Or choose another --output.") from None


def kept(table: Path) -> list[Row]:
    """All rows, or none if nobody has written in any."""
    rows = read(table)
    written = (x.label or any(cell for name, cell in x.others.items() if name != SUGGESTION) for x in rows)
    return rows if any(written) else []


def cells(row: Row) -> dict[str, str]:
    return {
        "path": as_cell(row.path, "./"),
        "label": as_cell(row.label, "'"),
        "purpose": row.purpose or "",
        PICTURE: row.picture and picture_cell(row.picture),
        SUGGESTION: "",
        REMARK: "",
    } | {as_cell(name, "'"): as_cell(cell, "'") for name, cell in row.others.items()}


def write(table: Path, rows: Sequence[Row]) -> None:
    lines, text = list(map(cells, rows)), io.StringIO()
    names = {name: "" for line in (cells(blank("", b"", None)), *lines) for name in line}
    # Quoted, since a spreadsheet may split at semicolons too. Excel knows UTF-8 only by the mark.
    csv.DictWriter(text, names, quoting=csv.QUOTE_ALL).writerows([{name: name for name in names}, *lines])
    write_text(table, "\N{BYTE ORDER MARK}" + text.getvalue())


def new_classes(rows: Sequence[Row]) -> list[str]:
    named = (row.label for row in rows if row.label and row.others.get(REMARK) == NEW_CLASS)
    return list(dict.fromkeys(map(as_name, named)))


def as_name(cell: str) -> str:
    return cell[1:] if cell == as_cell(cell[1:], "'") else cell
