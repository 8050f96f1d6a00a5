"""Finds masks among the images of a folder, and labels in forms that are not read."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePosixPath

from components.core.text import some
from components.data.tables import names

ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_MASK = r"(?:masks?|seg|segmentation|gt|ground_?truth|annotation)"
_MARKS = re.compile(rf"^{_MASK}[\W_]+|[\W_]+{_MASK}(?:[\W_]*\d+)?$", re.IGNORECASE)


def masks(images: Sequence[str], label_of: Callable[[str], str | None]) -> set[str]:
    """Those named like another image of their class, but for a word in their name or a folder below it."""
    plain, marked = set(), {}
    for file in images:
        path, label = PurePosixPath(file), label_of(file)
        stem = _MARKS.sub("", path.stem)
        if stem != path.stem or any(names.is_masks(part) for part in path.parts[:-1] if part != label):
            marked[file] = label, stem
        else:
            plain.add((label, stem))
    return {file for file, key in marked.items() if key in plain}


def unread(files: Sequence[str], tables: Sequence[str]) -> Iterator[str]:
    """For a folder in which no label was found. `tables` are those that could be read."""
    tables = [*tables, *(x for x in files if x.lower().endswith((".parquet", ".xlsx", ".xls", ".ods")))]
    if tables:
        yield (
            f"{some(tables, most=3)} is not read. If it holds the labels, give it in place of the folder, "
            "as CSV or JSON."
        )
