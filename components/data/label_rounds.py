"""Reads the tables of `path,label,purpose` that label images of the target."""

import collections
import dataclasses
import difflib
import filecmp
import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from components.core.errors import InputError
from components.data import columns, names, records, tables
from components.data.classes import as_unicode, class_key, folded
from components.data.listing import Location


@dataclasses.dataclass(frozen=True)
class Row:
    line: int
    path: str
    label: str
    purpose: str | None  # a split

    def class_among(self, classes: dict[str, int], spelled: Sequence[str]) -> int:
        """`classes` are by their keys. A leading apostrophe keeps a spreadsheet from running a name."""
        for key in (class_key(self.label), class_key(self.label.removeprefix("'"))):
            if key in classes:
                return classes[key]
        (nearest,) = difflib.get_close_matches(class_key(self.label), classes, 1, cutoff=0)
        raise InputError(
            f"line {self.line} has the label {self.label!r}, which is no class. The nearest is "
            f"{spelled[classes[nearest]]!r}."
        )


def read(file: Path, encoding: str | None) -> Iterator[Row]:
    """The rows that have a label."""
    found = tables.encoding_of(file, encoding)
    rate = functools.partial(columns.rate_header, location=Location(str(file), file.parent))
    is_json = file.suffix.lower() in records.SUFFIXES
    table = (
        records.Records(file, found) if is_json else tables.open_table(file, found, columns.is_image, rate)
    )
    rows = table.rows()
    _, header = next(rows, (0, []))
    path_at, label_at = (columns.by_name(header, role) for role in ("path", "label"))
    if path_at is None or label_at is None:
        raise InputError("its first row must name the columns: path,label,purpose.")
    purpose_at = next((at for at, name in enumerate(header) if folded(name) == "purpose"), None)
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise InputError(f"line {line} has more cells than the first row. Check its quotation marks.")
        whole = cells + [""] * len(header)
        label, purpose = whole[label_at], "" if purpose_at is None else whole[purpose_at]
        if purpose and not names.plain_split(purpose) and cells != header:
            raise InputError(f"line {line} has the purpose {purpose!r}. Give train, validation or test.")
        if label and not names.is_unlabeled(label) and cells != header:
            yield Row(line, whole[path_at], label, names.plain_split(purpose))


class Finder:
    """Finds the image whose path ends most like a written one, so the data and the table may have moved."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths, self._by_name = paths, collections.defaultdict(list)
        for index, path in enumerate(paths):
            self._by_name[_parts(path)[0]].append(index)

    def find(self, row: Row) -> int:
        wanted = _parts(row.path)
        ranks = {index: _agreement(wanted, _parts(self._paths[index])) for index in self._by_name[wanted[0]]}
        best = [index for index, rank in ranks.items() if rank == max(ranks.values())]
        best = [index for index in best if as_unicode(self._paths[index]).endswith(row.path)] or best
        # A bare name means the file at the top, if there is one above all others of that name.
        depths = [len(_parts(self._paths[index])) for index in best]
        if len(best) > 1 and ranks[best[0]] == len(wanted) and depths.count(min(depths)) == 1:
            best = [best[depths.index(min(depths))]]
        if len(best) > 1:
            first, second, *_ = (self._paths[index] for index in best)
            raise InputError(f"line {row.line} names {row.path!r}, which could be {first} or {second}.")
        # Another folder's file of the same name is no image of the target.
        if not best or (Path(row.path).is_absolute() and _is_another(row.path, self._paths[best[0]])):
            raise InputError(f"line {row.line} names {row.path!r}, which is no image of the target.")
        return best[0]


def _parts(path: str) -> list[str]:
    """From the file's name up."""
    parts = re.split(r"[/\\]", as_unicode(path).encode(errors="backslashreplace").decode())
    return [folded(part) for part in reversed(parts) if part not in ("", ".", "..")] or [""]


def _agreement(one: list[str], other: list[str]) -> int:
    pairs = list(zip(one, other, strict=False))
    return next((count for count, (own, others) in enumerate(pairs) if own != others), len(pairs))


def _is_another(written: str, found: str) -> bool:
    try:
        return not filecmp.cmp(written, found, shallow=False)
    except (OSError, ValueError):
        return False
