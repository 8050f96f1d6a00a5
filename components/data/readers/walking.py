"""Lists the files below a folder."""

import errno
import os
import re
from collections.abc import Iterator
from pathlib import Path

from components.core.errors import InputError

MAX_DEPTH = 100
_JUNK = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "@eadir", "$recycle.bin"}


def is_litter(name: str) -> bool:
    """A name such as `.22 caliber` is no hidden file."""
    return (name.startswith(".") and not re.match(r"\.\d+( |$)", name)) or name.casefold() in _JUNK


def walk(folder: Path) -> Iterator[Path]:
    """The files below a folder in sorted order, without hidden files, system litter and symlink loops.

    A dead link, or a folder that cannot be listed, is yielded too: reading it gives the reason.
    """
    return _walk(Path(folder), ())


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    if len(above) > MAX_DEPTH:
        raise InputError(f"the folders in {above[0]} are nested more than {MAX_DEPTH} deep. Flatten them.")
    real = folder.resolve()
    if any(each.is_relative_to(real) for each in above):
        return
    try:
        names = sorted(os.listdir(folder))  # noqa: PTH208 (names are far smaller than paths)
    except OSError:
        yield folder
        return
    for name in names:
        if is_litter(name):
            continue
        path = folder / name
        try:
            if path.is_file():
                yield path
            elif path.is_dir():
                yield from _walk(path, (*above, real))
            else:
                path.stat()  # raises for a dead link; pipes and devices are passed over
        except OSError as error:
            if error.errno != errno.ELOOP:
                yield path
