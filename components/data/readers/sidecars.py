"""Reads the labels that WebDataset keeps beside each image: `7.cls` for `7.jpg`."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from components.core.errors import InputError
from components.data.readers.listing import Entry
from components.data.tables.columns import is_image

_MOST_BYTES = 256


def read(root: Path, files: Sequence[str]) -> tuple[dict[str, Entry], set[str]]:
    """The labeled images by path, and the files that their labels are from."""
    beside = {file[:-4]: file for file in files if file.lower().endswith(".cls")}
    by_key = {_key(file): file for file in beside.values() if _key(file) != file[:-4]}
    rows, used = {}, set()
    for file in filter(is_image, files):
        if sidecar := beside.get(file.rpartition(".")[0]) or by_key.get(_key(file)):
            path = os.path.normpath(root / file)
            rows[path] = Entry(path, root / file, _label(root / sidecar))
            used.add(str(root / sidecar))
    return rows, used


def _key(file: str) -> str:
    """A sample's files agree up to the first dot, as `7.input.png` and `7.output.cls` do."""
    return re.sub(r"\.[^/\d][^/]*$", "", file)


def _label(path: Path) -> str | None:
    try:
        label = path.read_text("utf-8-sig").strip() if path.stat().st_size <= _MOST_BYTES else None
    except (OSError, UnicodeError):
        label = None
    if label is None or not label.isprintable():
        raise InputError(f"{path.name} cannot be read as one class. Put a number or a name in it, in UTF-8.")
    return None if label in ("", "-1") else label
