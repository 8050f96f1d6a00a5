"""Reads a folder: flat, by class or by split and class, with any label files or Parquet shards in it."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from components.core import console
from components.core.errors import InputError
from components.core.text import some
from components.data.classes import as_unicode
from components.data.decoding.errors import UnreadableImage
from components.data.decoding.images import SUFFIXES
from components.data.readers import boxes, kinds, label_files, parquet
from components.data.readers.layout import Layout, Parts
from components.data.readers.listing import Entry, Listing, Location
from components.data.readers.walking import walk

_OUTSIDE = UnreadableImage("outside the train, validation and test folders")
_MASK = UnreadableImage("the mask of another image")
_ASIDE = UnreadableImage("beside the folder that holds the data")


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
    files = [path.relative_to(root).as_posix() for path in console.counted(walk(root), "listing")]
    images = [file for file in files if file.lower().endswith(SUFFIXES)]
    if shards := parquet.shards_among(root, files, len(images)):
        return parquet.read_shards(shards, location)
    if not images and (archives := [file for file in files if file.lower().endswith(kinds.ARCHIVES)]):
        raise InputError(
            f"it holds no images, but the shards {some(archives, most=3)}. Unpack them into one folder."
        )
    if found := boxed(location, files):
        return found
    # The layout is read from the folders that hold images, so one of scripts or notes changes nothing.
    homes = set(map(_folders, images or files))
    layout = Layout(homes, location.labeled, location.class_folders if location.wants_labels else "outer")
    place_of = functools.cache(layout.place)
    masks = kinds.masks(images, lambda file: place_of(_folders(file)).label)
    warnings = (
        [f"{len(masks):,} files, such as {min(masks)}, are masks of other images, and are left out."]
        if masks
        else []
    )

    def entries() -> Iterator[Entry]:
        for file in files:
            path, place = root / file, place_of(_folders(file))
            reason = (
                _ASIDE if place.aside else _OUTSIDE if place.outside else _MASK if file in masks else None
            )
            expected = not reason and (not path.suffix or path.suffix.lower() in SUFFIXES)
            yield Entry(str(path), reason or path, place.label, place.split, place.group, expected)

    labels = frozenset(label for home in homes if (label := place_of(home).label))
    listing = Listing(len(files), labels, entries, (*layout.warnings, *warnings))
    if not location.wants_labels:
        return listing
    return label_files.applied(listing, files, location)


def boxed(location: Location, files: Sequence[str]) -> Listing | None:
    """The crops of a folder for detection. Where the boxed pictures lie in class folders, those hold."""
    images = [file for file in files if file.lower().endswith(SUFFIXES)]
    rows, beside = list(label_files.boxed(files, location)), boxes.annotated(images, files)
    own = {os.path.relpath(row.picture.path, location.path) for row in rows} or set(beside.values())
    homes = {os.path.normpath(location.path / x): _folders(Path(x).as_posix()) for x in own}
    place_of = functools.cache(Layout(set(homes.values()), labeled=True).place)
    if len({place_of(x).label for x in homes.values()} - {None}) > 1 and not any(
        map(boxes.NAMES.search, files)
    ):
        return None
    if not (rows := rows or boxes.beside(beside, files, location)):
        return None
    for at, row in enumerate(rows):
        split = row.picture.split or place_of(homes[os.path.normpath(row.picture.path)]).split
        rows[at] = row._replace(picture=dataclasses.replace(row.picture, split=split))
    labels, bare = (
        frozenset(filter(None, (x.picture.label for x in rows))),
        len(images) - len({x.picture.path for x in rows}),
    )
    warnings = (f"{bare:,} of its pictures have no box, and are left out.",) * (bare > 0)
    return Listing(len(rows), labels, lambda: boxes.entries(rows), warnings)


def _folders(file: str) -> Parts:
    return tuple(as_unicode(file).split("/")[:-1])
