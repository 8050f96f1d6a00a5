"""Reads a folder: flat, by class or by split and class, with any label files or Parquet shards in it."""

import dataclasses
import functools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from components.core import console
from components.core.errors import InputError
from components.core.text import some
from components.data.classes import as_unicode
from components.data.decoding.errors import UnreadableImage
from components.data.decoding.images import SUFFIXES
from components.data.readers import boxes, label_files, parquet
from components.data.readers.layout import Layout, Parts
from components.data.readers.listing import Entry, Listing, Location
from components.data.readers.walking import walk
from components.data.tables import names

ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_MASK = r"(?:masks?|seg|segmentation|gt|ground_?truth|annotation)"
_MARKS = re.compile(rf"^{_MASK}[\W_]+|[\W_]+{_MASK}(?:[\W_]*\d+)?$", re.IGNORECASE)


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
    if not images and (archives := [file for file in files if file.lower().endswith(ARCHIVES)]):
        raise InputError(
            f"it holds no images, but the shards {some(archives, most=3)}. Unpack them into one folder."
        )
    if isinstance(found := boxed(location, files), Listing):
        return found
    # The layout is read from the folders that hold images, so one of scripts or notes changes nothing.
    homes = set(map(_folders, images or files))
    layout = Layout(homes, location.labeled, location.class_folders if location.wants_labels else "outer")
    place_of = functools.cache(layout.place)
    masks = _masks(images, lambda file: place_of(_folders(file)).label)
    warnings = [*layout.warnings]
    if masks:
        warnings.append(
            f"{len(masks):,} files, such as {min(masks)}, are masks of other images, and are left out."
        )

    def entries() -> Iterator[Entry]:
        for file in files:
            path, place = root / file, place_of(_folders(file))
            reason = place.left_out or ("the mask of another image" if file in masks else None)
            content = UnreadableImage(reason) if reason else path
            expected = not reason and (not path.suffix or path.suffix.lower() in SUFFIXES)
            yield Entry(str(path), content, place.label, place.split, place.group, expected)

    labels = frozenset(label for home in homes if (label := place_of(home).label))
    listing = Listing(len(files), labels, entries, (*warnings, *found))
    if not location.wants_labels:
        return listing
    return label_files.applied(listing, files, location)


def boxed(location: Location, files: Sequence[str]) -> Listing | tuple[str, ...]:
    """The crops of a folder for detection, or else warnings. Classes of whole pictures come first."""
    if location.boxes is False:
        return ()
    root, images = location.path, [file for file in files if file.lower().endswith(SUFFIXES)]
    tables = dict(label_files.tables_in(files, location))
    own, beside = {x: y for x, y in tables.items() if y.boxed}, boxes.annotated(images, files, root)
    if not (own or beside):
        return ()
    # Beside `JPEGImages/`, a folder of masks is no class.
    pictures = [file for file in images if any(map(names.is_main, _folders(file)))] or images
    place_of = functools.cache(Layout(set(map(_folders, pictures)), labeled=True).place)
    classes = {place_of(_folders(file)).label for file in pictures} - {None}
    has_classes = len(classes) > 1 or len(own) < len(tables)
    strays = 2 * len(beside) < len(pictures) and all(_folders(x) == _folders(y) for x, y in beside.items())
    if not location.boxes and (has_classes or (strays and not own)):
        return (f"its pictures are read whole. To classify the boxes in {min(own or beside)}, add --boxes.",)
    rows = [(x, row) for x, table in own.items() for row in table.boxed_rows()]
    rows, found = rows or [("", row) for row in boxes.beside(beside, files, location)], []
    for file, row in rows:
        # A split that a table's name mentions, or else the picture's folders.
        parts = (file, *reversed(_folders(Path(os.path.relpath(row.picture.path, root)).as_posix())))
        split = row.picture.split or next(filter(None, map(names.split_in, parts)), None)
        found.append(row._replace(picture=dataclasses.replace(row.picture, split=split)))
    labels = frozenset(filter(None, (x.picture.label for x in found)))
    bare = len(pictures) - len({x.picture.path for x in found})
    warnings = (f"{bare:,} of its pictures have no box, and are left out.",) * (bare > 0)
    return Listing(len(found), labels, lambda: boxes.entries(found), warnings)


def _masks(images: Sequence[str], label_of: Callable[[str], str | None]) -> set[str]:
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


def _folders(file: str) -> Parts:
    return tuple(as_unicode(file).split("/")[:-1])
