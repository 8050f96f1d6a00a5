"""Applies the label files that lie inside a data folder, such as `metadata.csv`."""

import collections
import contextlib
import dataclasses
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from components.core.errors import InputError
from components.core.text import some
from components.data.classes import class_key
from components.data.decoding.errors import UnreadableImage
from components.data.readers.listing import Entry, Listing, Location
from components.data.readers.locating import NoImages
from components.data.readers.manifests import SUFFIXES, Manifest
from components.data.tables import cells, names
from components.data.tables.columns import NoSuchColumn, UnknownLabel, is_image

# Only these are read unasked: a table of any other name may hold predictions.
_STEMS = re.compile(r"_classes|default|(\w*_)?(metadata|labels|annotations)|(train|val|valid|test)labels")
_COCO = re.compile(r"(^|/)(_?annotations\.coco|coco|instances[^/]*)\.json$")
_ABSENT = UnreadableImage("in a label file, but not in the folder")
_NEVER_READ = (".parquet", ".xlsx", ".xls", ".ods")  # tables
_MOST_BYTES = 256  # of a .cls file


def applied(listing: Listing, files: Sequence[str], location: Location) -> Listing:
    root, warnings = location.path, list[str]()
    rows, used = _sidecars(root, files)
    tables = [file for file in files if file.lower().endswith(SUFFIXES)]
    listed = collections.defaultdict[str, set[str]](set)
    in_parts = len(listing.labels) > 1 and all(map(names.is_part, listing.labels))
    by_class = len(listing.labels) > 1 and not in_parts
    for file in filter(_is_label_file, tables):
        try:
            found, more = _rows(root / file, location, by_class)
            _check_agreement(found, rows)
        except (NoSuchColumn, NoImages) as error:
            if in_parts and isinstance(error, UnknownLabel):
                raise InputError(f"its folders seem to be parts, not classes. {file}: {error}") from None
            if not by_class or location.label_columns or isinstance(error, UnknownLabel):
                warnings.append(f"{file} gives no labels: {error}")
            continue
        except InputError as error:
            if not by_class:
                raise InputError(f"{file}: {error}") from None
            warnings.append(f"{file} is passed over: {error}")
            continue
        used.add(str(root / file))
        rows |= {path: row for path, row in found.items() if row.label or path not in rows}
        warnings += (f"{file}: {text}" for text in more)
        if split := names.plain_split(re.sub(r"(?i)labels|annotations|metadata", "", Path(file).stem)):
            listed[split].update(found)
    if sum(map(len, listed.values())) > len(set().union(*listed.values())):
        warnings.append("its label files put some images in several splits, so their names set no split.")
        listed.clear()
    for split in listed.keys() - {"train"}:
        rows |= {
            path: dataclasses.replace(rows[path], split=rows[path].split or split) for path in listed[split]
        }
    unread = [file for file in tables if not _is_label_file(file) and not file.lower().endswith(".txt")]
    unread += (file for file in files if file.lower().endswith(_NEVER_READ))
    if unread and not rows and not listing.labels:
        warnings.append(
            f"{some(unread, most=3)} is not read. If it holds the labels, give it in place of the folder, "
            "as CSV or JSON."
        )
    if not rows:
        return dataclasses.replace(listing, warnings=(*listing.warnings, *warnings))
    return _joined(listing, rows, used, warnings)


def tables_in(files: Sequence[str], location: Location) -> Iterator[tuple[str, Manifest]]:
    """The label files that could have boxes, as far as they can be read. `applied` tells of the others."""
    for file in (x for x in files if x.lower().endswith(SUFFIXES) and not x.lower().endswith(".txt")):
        if _is_label_file(file) or _COCO.search(file):
            with contextlib.suppress(NoImages, NoSuchColumn, *[InputError] * (not _COCO.search(file))):
                yield file, Manifest(dataclasses.replace(location, name=str(location.path / file)), True)


def _sidecars(root: Path, files: Sequence[str]) -> tuple[dict[str, Entry], set[str]]:
    """WebDataset keeps `7.cls` beside `7.jpg`. The images so labeled, by path, and those files."""
    beside = {file[:-4]: file for file in files if file.lower().endswith(".cls")}
    by_key = {_sample_key(file): file for file in beside.values() if _sample_key(file) != file[:-4]}
    rows, used = {}, set()
    for file in filter(is_image, files):
        if sidecar := beside.get(file.rpartition(".")[0]) or by_key.get(_sample_key(file)):
            path = os.path.normpath(root / file)
            rows[path] = Entry(path, root / file, _sidecar_label(root / sidecar))
            used.add(str(root / sidecar))
    return rows, used


def _sample_key(file: str) -> str:
    """A sample's files agree up to the first dot, as `7.input.png` and `7.output.cls` do."""
    return re.sub(r"\.[^/\d][^/]*$", "", file)


def _sidecar_label(path: Path) -> str | None:
    try:
        label = path.read_text("utf-8-sig").strip() if path.stat().st_size <= _MOST_BYTES else None
    except (OSError, UnicodeError):
        label = None
    if label is None or not label.isprintable():
        raise InputError(f"{path.name} cannot be read as one class. Put a number or a name in it, in UTF-8.")
    return None if label in ("", "-1") else label


def _check_agreement(found: dict[str, Entry], earlier: dict[str, Entry]) -> None:
    for path in sorted(found.keys() & earlier.keys()):
        own, other = found[path].label, earlier[path].label
        if own and other and class_key(own) != class_key(other):
            raise InputError(
                f"it gives {Path(path).name} the label {own!r}, and another label file gives {other!r}. "
                "Give the right one in place of the folder."
            )


def _is_label_file(file: str) -> bool:
    stem = Path(file).stem
    return file.endswith(".labels") or bool(
        _STEMS.fullmatch(stem.casefold().replace("-", "_")) or names.plain_split(stem)
    )


def _rows(path: Path, location: Location, by_class: bool) -> tuple[dict[str, Entry], list[str]]:
    """By path. A column of an unknown name is taken for the label only where nothing else could be."""
    manifest = Manifest(dataclasses.replace(location, name=str(path)), inside_data=True, guess=not by_class)
    rows: dict[str, Entry] = {}
    if manifest.boxed:
        raise InputError("it has boxes, which --boxes would classify.")
    for entry in manifest.entries():
        entry = dataclasses.replace(entry, path=os.path.normpath(entry.path))
        earlier = rows.setdefault(entry.path, entry)
        if class_key(earlier.label or "") != class_key(entry.label or ""):
            raise InputError(
                f"it gives {Path(entry.path).name} the labels {earlier.label!r} and {entry.label!r}. Give "
                "each image one class, or remove the file."
            )
    cells.check_classes({row.label for row in rows.values() if row.label}, len(rows))
    return rows, list(manifest.warnings)


def _joined(listing: Listing, rows: dict[str, Entry], tables: set[str], warnings: list[str]) -> Listing:
    inside, present = collections.defaultdict(set), set()  # the files' labels in each class folder
    for entry in listing.entries():
        if row := rows.get(os.path.normpath(entry.path)):
            present.add(row.path)
            if entry.label and row.label:
                inside[entry.label].add(row.label)
    # Where the file only numbers the class folders, their names say more.
    renamed = {label: folder for folder, labels in inside.items() for label in labels}
    numbered = len(inside) > 1 and len(renamed) == len(inside) == sum(map(len, inside.values()))
    renamed = renamed if numbered and all(map(str.isdecimal, renamed)) else {}
    no_classes = {
        folder
        for folder, labels in inside.items()
        if class_key(folder) not in (class_key(renamed.get(label, label)) for label in labels)
    }
    if len(listing.labels) > 1 and no_classes:
        warnings.append(f"its label files overrule the folders {some(sorted(no_classes), repr, 4)}.")
    absent = [row for row in rows.values() if row.path not in present]

    def entries() -> Iterator[Entry]:
        for entry in listing.entries():
            label = None if entry.label in no_classes else entry.label
            if row := rows.get(os.path.normpath(entry.path)):
                label = renamed.get(row.label, row.label) if row.label else label
                yield Entry(
                    entry.path, row.content, label, row.split or entry.split, row.group or entry.group
                )
            elif entry.path not in tables:
                yield dataclasses.replace(entry, label=label)
        yield from (Entry(row.path, _ABSENT) for row in absent)

    labels = frozenset(entry.label for entry in entries() if entry.label and entry.expected)
    count = listing.count - len(tables) + len(absent)
    return Listing(count, labels, entries, (*listing.warnings, *warnings))
