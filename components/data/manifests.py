"""Reads a CSV manifest: a row for each image, with its path and label, and perhaps its split and group."""

import functools
import itertools
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from components.core.errors import InputError
from components.data.classes import as_unicode, folded
from components.data.images import SUFFIXES, open_image
from components.data.listing import SPLIT_NAMES, UNLABELED_NAMES, Entry, Listing, Location
from components.data.tables import WESTERN, open_table

# The names of each column, without case, spaces or punctuation. An earlier pattern wins over a later one.
_COLUMNS = {
    "path": (
        "path",
        "(file|image|img|photo|picture|rel|relative|full)+path|paths|filepaths",
        "(image|img|photo|picture)?(file|filename|fname)s?|(image|img|photo|picture)(s|name)?",
        "(image|img|photo|picture|file)id",
        "id|name",
    ),
    "label": (
        "label",
        "(class|label|category)name",
        "labels|class|classes|classlabel|category",
        "(class|label|category)(id|index|idx)|target|y|tag|species|diagnosis|annotation|groundtruth",
    ),
    "split": ("split", "set|subset|partition|splitname|datasplit", "dataset|usage|phase"),
    "group": ("group", "group(id|name)|groups", "(patient|subject)(id)?"),
}
_MISSING = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N"}  # as programs write it
_NAME_THEM = "Start it with a row that names the columns: path,label and, if you have them, split and group."


def identify(location: Location, digest_of: Callable[[Path], str]) -> Iterator[object]:
    for entry in _Manifest(location).entries():
        path = Path(entry.path)
        yield as_unicode(path.name), digest_of(path), entry.label, entry.split, entry.group


def read(location: Location) -> Listing:
    manifest, count, labels = _Manifest(location), 0, set()
    for entry in manifest.entries():
        count += 1
        labels.add(entry.label or "")
    if manifest.table.encoding == WESTERN and not location.encoding:
        manifest.warnings[_western_warning(labels, manifest)] = None
    return Listing(count, frozenset(labels - {""}), manifest.entries, tuple(manifest.warnings))


def _western_warning(labels: set[str], manifest: "_Manifest") -> str:
    """Any bytes pass for Windows-1252, so only the user can tell whether it was."""
    cells = (cell for _, row in manifest.table.rows() for cell in row)
    example = next(
        (each for each in itertools.chain(sorted(labels), cells) if not each.isascii()),
        max(labels, default=""),
    )
    return (
        f"it is not Unicode, so it is read as Windows-1252, which gives {example!r}. If that is garbled, "
        "name the encoding, as in --manifest_encoding=cp1251."
    )


class _Manifest:
    def __init__(self, location: Location) -> None:
        self.folder, self.labeled = location.path.parent, location.labeled
        self.warnings: dict[str, None] = {}  # an ordered set
        self.table = open_table(
            location.path, lambda cells: any(map(_is_image, cells)), _rate_header, location.encoding
        )
        self._names_in = functools.lru_cache(64)(_names_in)
        _, first = next(self.table.rows(), (0, []))
        self.width = len(first)
        self.header = None if any(map(_is_image, first)) else first
        self.columns = self._named_columns(first) if self.header is not None else _unnamed_columns(first)

    def entries(self) -> Iterator[Entry]:
        for line, cells in self.table.rows():
            if cells == self.header or (cells[0].startswith("#") and not any(map(_is_image, cells))):
                continue
            if any(cells[self.width :]):
                raise InputError(
                    f"line {line} has {len(cells)} cells, and the first row has {self.width}. Put quotation "
                    f"marks around a value that holds {self.table.delimiter!r}."
                )
            row = {role: cells[at] if at < len(cells) else "" for role, at in self.columns.items()}
            if any("\n" in value or "\r" in value for value in row.values()):
                raise InputError(
                    f"line {line} has a value that runs on to the next. Check its quotation marks."
                )
            if not row["path"]:
                raise InputError(f"line {line} has no path. Fill it in, or delete the row.")
            label, split, group = (self._value(row, role) for role in ("label", "split", "group"))
            if self.labeled and split and split.casefold() not in SPLIT_NAMES:
                raise InputError(
                    f"line {line} has the split {split!r}. Give train, validation, test or nothing."
                )
            path = self._locate(row["path"])
            split = SPLIT_NAMES.get(split.casefold()) if split else None
            yield Entry(str(path), functools.partial(open_image, path), label, split, group)

    def _value(self, row: dict[str, str], role: str) -> str | None:
        value = row.get(role, "")
        if value in _MISSING:
            self.warnings[f"the {role} {value!r} is read as an empty cell."] = None
            return None
        return value if value and value.casefold() not in UNLABELED_NAMES else None

    def _named_columns(self, header: list[str]) -> dict[str, int]:
        columns = {}
        for role in _COLUMNS:
            tiers = _candidates(header, role)
            if tiers and len(tiers[0]) > 1:
                rivals = " and ".join(repr(header[at]) for at in tiers[0])
                raise InputError(
                    f"the columns {rivals} could each be the {role}. Name only one of them {role}."
                )
            if tiers:
                columns[role] = tiers[0][0]
        if "path" not in columns:
            raise InputError(f"it has no column of image paths. {_NAME_THEM}")
        unused = ", ".join(
            repr(name) for at, name in enumerate(header) if name and at not in columns.values()
        )
        if unused and self.labeled and "label" not in columns:
            raise InputError(
                f"none of the columns {unused} is known as the label. Name that one label; for images "
                "without labels, add an empty column of that name."
            )
        if unused:
            self.warnings[f"these columns are not used: {unused}."] = None
        return columns

    def _locate(self, written: str) -> Path:
        """The file, forgiving what Windows and macOS forgive: backslashes, letter case and Unicode form."""
        written = os.fsdecode(written.encode())  # the same bytes, whatever the locale
        if os.path.lexists(exact := self.folder / written):
            return exact
        wanted = self.folder / os.path.expanduser(written.replace("\\", "/"))  # noqa: PTH111 (never raises)
        found = Path(wanted.anchor)
        for part in itertools.islice(wanted.parts, 1, None):
            if not os.path.lexists(found / part):
                matches = self._names_in(found).get(folded(part), [])
                if len(matches) != 1:
                    return wanted
                part = matches[0]
            found /= part
        return found


def _is_image(cell: str) -> bool:
    return cell.lower().endswith(SUFFIXES) and not cell.startswith("# ")


def _candidates(header: list[str], role: str) -> list[list[int]]:
    """The positions of the columns that could play a role, in tiers from the likeliest down."""
    names = [re.sub(r"[\W_]", "", name.casefold()) for name in header]
    tiers = ([at for at, name in enumerate(names) if re.fullmatch(each, name)] for each in _COLUMNS[role])
    return [tier for tier in tiers if tier]


def _rate_header(cells: list[str]) -> int:
    return sum(bool(_candidates(cells, role)) for role in _COLUMNS)


def _unnamed_columns(row: list[str]) -> dict[str, int]:
    """The columns of a manifest without a header, where its first row leaves no doubt."""
    columns: dict[str, int] = {}
    for at, cell in enumerate(row):
        is_split = cell.casefold() in SPLIT_NAMES and len(row) > 2
        if columns.setdefault("path" if _is_image(cell) else "split" if is_split else "label", at) != at:
            raise InputError(f"it has no header that tells its columns apart. {_NAME_THEM}")
    return columns


def _names_in(folder: Path) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    try:
        for each in folder.iterdir():
            names.setdefault(folded(each.name), []).append(each.name)
    except OSError:
        return {}
    return names
