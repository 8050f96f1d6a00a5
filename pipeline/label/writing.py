"""The table of picks, and the page that fills it in."""

import contextlib
import csv
import hashlib
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from components.core.errors import InputError
from components.core.files import write_text
from components.core.text import as_cell
from components.data import label_rounds
from components.data.classes import as_unicode
from components.data.errors import UnreadableImage
from components.data.images import Preprocessing, opened
from components.data.label_rounds import PICTURE, Row, picture_cell
from components.data.pictures import digest, short_digest
from components.data.store import Dataset
from components.report import page, pictures
from pipeline.engine.folder import RunFolder
from pipeline.label.picking import Pick

_SIDE = 448


def filled_rows(table: Path) -> list[Row]:
    """Those that have a label. A file that is no such table is never written over."""
    try:
        return list(label_rounds.read(table, None)) if table.exists() and table.stat().st_size else []
    except InputError as error:
        raise InputError(f"{table} would be written over, but {error} Or choose another --output.") from None


def write(
    output: Path, picks: Sequence[Pick], folder: RunFolder, command: str, kept: Sequence[Row] = ()
) -> None:
    data = Dataset(folder.path / "ingest")
    paths, ids, text = data.paths("target"), data.ids("target"), io.StringIO()
    written = [
        as_cell(as_unicode(paths[x.row]).encode(errors="backslashreplace").decode(), "./") for x in picks
    ]
    before = [("path", "label", "purpose", PICTURE)] + [
        (as_cell(x.path, "./"), as_cell(x.label, "'"), x.purpose or "", x.picture and picture_cell(x.picture))
        for x in kept
    ]
    rows = [
        (path, "", x.purpose, picture_cell(ids[x.row].hex())) for path, x in zip(written, picks, strict=True)
    ]
    # Quoted, since a spreadsheet may split at semicolons too. Excel knows UTF-8 only by the mark.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(before + rows)
    images = data.at(max(data.sizes)).everything("target").images
    items = [
        {
            "cells": row,
            "suggestion": x.suggestion,
            "picture": _picture(data, paths[x.row], ids[x.row], images[x.row]),
        }
        for row, x in zip(rows, picks, strict=True)
    ]
    page.write_page(
        output.with_suffix(".html"),
        Path(__file__).with_name("picks.html"),
        command=command,
        task={
            "key": hashlib.sha256(text.getvalue().encode()).hexdigest()[:16],
            "file": output.name,
            "classes": {name: as_cell(name, "'") for name in data.classes},
            "order": data.classes,
            "before": before,
            "items": items,
        },
    )
    write_text(output, "\N{BYTE ORDER MARK}" + text.getvalue())


def _picture(data: Dataset, path: str, known_as: bytes, stored: np.ndarray) -> str:
    """In its own proportions, from the file if that still holds this picture, or else as it is stored."""
    steps = Preprocessing.from_dict(data.preprocessing)
    with contextlib.suppress(UnreadableImage), opened(Path(path), steps) as found:
        if known_as in (
            digest(found.measured or found.rgb, 0).rstrip(b"\0"),
            short_digest(steps.fitted(found.rgb).tobytes()),
        ):
            found.rgb.thumbnail((_SIDE, _SIDE))
            return pictures.data_uri(np.asarray(found.rgb), _SIDE)
    return pictures.data_uri(stored, _SIDE)
