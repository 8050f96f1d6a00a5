"""Reads a folder: flat, by class, or by split and class."""

import errno
import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

from PIL import Image

from components.core.errors import InputError
from components.data.classes import as_unicode
from components.data.images import SUFFIXES, UnreadableImage, open_image
from components.data.listing import SPLIT_NAMES, UNLABELED_NAMES, Entry, Listing, Location

_JUNK = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "@eadir", "$recycle.bin"}
_NOT_CLASSES = {*UNLABELED_NAMES, "images"}

Parts = tuple[str, ...]


def walk(folder: Path) -> Iterator[Path]:
    """The files below a folder in sorted order, without hidden files, system litter and symlink loops.

    A dead link, or a folder that cannot be listed, is yielded too: reading it gives the reason.
    """
    return _walk(Path(folder), ())


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    real = folder.resolve()
    if any(each.is_relative_to(real) for each in above):
        return
    try:
        names = sorted(os.listdir(folder))  # noqa: PTH208 (names are far smaller than paths)
    except OSError:
        yield folder
        return
    for name in names:
        if name.startswith(".") or name.casefold() in _JUNK:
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


def identify(location: Location, digest_of: Callable[[Path], str]) -> Iterator[object]:
    root = location.path
    if location.scratch.resolve().is_relative_to(root.resolve()):
        raise InputError(
            f"the run folder is inside {root}, and would be read as data. Give another --workdir."
        )
    for path in walk(root):
        yield as_unicode(path.relative_to(root).as_posix()), digest_of(path)


def read(location: Location) -> Listing:
    root = location.path
    files = [path.relative_to(root).as_posix() for path in walk(root)]
    # The layout is read from the folders that hold images, so one of scripts or notes changes nothing.
    homes = {_folders(file) for file in files if file.lower().endswith(SUFFIXES)}
    homes = homes or {_folders(file) for file in files}
    depth = _wrapper_depth(homes)
    inner = {home[depth:] for home in homes}
    by_split = location.labeled and _has_split_folders(inner)

    def entries() -> Iterator[Entry]:
        for file in files:
            path, parts, split = root / file, _folders(file)[depth:], None
            load: Callable[[], Image.Image] = functools.partial(open_image, path)
            expected = not path.suffix or path.suffix.lower() in SUFFIXES
            if by_split and parts:
                split = SPLIT_NAMES.get(parts[0].casefold())
                if not split and parts[0].casefold() not in UNLABELED_NAMES:
                    load, expected = _outside_the_splits, False
                parts = parts[1:] if split else ()
            yield Entry(str(path), load, _label(parts), split, expected=expected)

    if by_split:
        inner = {home[1:] for home in inner if home and home[0].casefold() in SPLIT_NAMES}
    labels = frozenset(filter(None, map(_label, inner)))
    warnings = [
        f"the folder {label!r} is read as a class, not as a split."
        for label in sorted(labels)
        if label.casefold() in SPLIT_NAMES
    ]
    return Listing(len(files), labels, entries, tuple(warnings))


def _folders(file: str) -> Parts:
    return tuple(as_unicode(file).split("/")[:-1])


def _label(parts: Parts) -> str | None:
    return parts[0] if parts and parts[0].strip() and parts[0].casefold() not in _NOT_CLASSES else None


def _wrapper_depth(homes: set[Parts]) -> int:
    """How many single folders wrap the data, as after unpacking an archive."""
    depth = 0
    while homes and all(len(home) > depth + 1 for home in homes):
        names = {home[depth] for home in homes}
        if len(names) > 1 or names.pop().casefold() in SPLIT_NAMES:
            break
        depth += 1
    return depth


def _has_split_folders(homes: set[Parts]) -> bool:
    """Tells splits from classes: beside `bus` and `car`, `train` is a class."""
    tops = {home[0].casefold() for home in homes if home} - set(UNLABELED_NAMES)
    splits = tops & SPLIT_NAMES.keys()
    nested = any(len(home) > 1 and home[0].casefold() in splits for home in homes)
    return bool(splits) and (splits == tops or (len(splits) > 1 and nested))


def _outside_the_splits() -> NoReturn:
    raise UnreadableImage("outside the train, validation and test folders")
