"""The table of picks, and the page that fills it in."""

import contextlib
import csv
import hashlib
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from components.core.files import write_text
from components.core.text import as_cell
from components.data.classes import as_unicode
from components.data.errors import UnreadableImage
from components.data.images import Preprocessing, opened
from components.data.store import Dataset
from components.report import page, pictures
from pipeline.engine.folder import RunFolder
from pipeline.label.picking import Pick

_SIDE = 448


def write(output: Path, picks: Sequence[Pick], folder: RunFolder, command: str) -> None:
    data = Dataset(folder.path / "ingest")
    paths, text = data.paths("target"), io.StringIO()
    written = [
        as_cell(as_unicode(paths[x.row]).encode(errors="backslashreplace").decode(), "./") for x in picks
    ]
    rows = ((path, "", each.purpose) for path, each in zip(written, picks, strict=True))
    # Quoted, since a spreadsheet may split at semicolons too. Excel knows UTF-8 only by the mark.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([("path", "label", "purpose"), *rows])
    items = [
        {
            "path": path,
            "purpose": x.purpose,
            "suggestion": x.suggestion,
            "picture": _picture(data, x.row, paths[x.row]),
        }
        for path, x in zip(written, picks, strict=True)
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
            "items": items,
        },
    )
    write_text(output, "\N{BYTE ORDER MARK}" + text.getvalue())


def _picture(data: Dataset, row: int, path: str) -> str:
    """From the file, in its own proportions, or as stored where there is no file."""
    with (
        contextlib.suppress(UnreadableImage),
        opened(Path(path), Preprocessing.from_dict(data.preprocessing)) as found,
    ):
        found.rgb.thumbnail((_SIDE, _SIDE))
        return pictures.data_uri(np.asarray(found.rgb), _SIDE)
    return pictures.data_uri(data.at(max(data.sizes)).everything("target").take([row])[0], _SIDE)
