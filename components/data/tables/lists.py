"""Finds where the path is in a list that has only spaces between its columns, by which files exist."""

import collections
import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable

from components.data.readers.locating import NoImages
from components.data.tables import delimited
from components.data.tables.columns import is_image
from components.data.tables.delimited import SPACE, Table

_LINES = 40  # tried of each length in words: in a sorted list, the first labels may all be one word


def fitted(table: Table, finds: Callable[[str], bool]) -> Table:
    """The reading that leads to the most files. In a tie, the table stays as it is."""
    _, first = next(table.rows(), (0, [""]))
    if is_image(first[0]) if table.delimiter == SPACE else len(first) > 1:
        return table
    start, lines = _sample(table)
    if table.delimiter == SPACE:
        table = dataclasses.replace(table, start=start)
    cuts: list[delimited.Cut] = [table.cut if table.delimiter == SPACE else _whole]
    others = _id_first, _label_first, _path_last
    cuts += (cut for cut in others if not _counts_rows([cut(each)[1] for each in lines]))
    finds = functools.cache(finds)

    def found(cut: delimited.Cut) -> int:
        return sum(map(finds, {cut(line)[0] for line in lines}))

    with contextlib.suppress(NoImages):  # too many files to search, where the paths may yet hold as written
        if found(cuts[0]) < len(set(lines)) and (best := max(cuts, key=found)) is not cuts[0]:
            return dataclasses.replace(table, delimiter=SPACE, start=start, cut=best)
    return table


def _sample(table: Table) -> tuple[int, list[str]]:
    """How many lines lie above the first that is no comment, and some lines of several words."""
    start, by_length = None, collections.defaultdict[int, list[str]](list)
    with delimited.opened(table.path, table.encoding) as file:
        for at, line in itertools.islice(enumerate(file), table.start, None):
            words = line.split()
            if words and (not words[0].startswith("#") or any(map(is_image, words))):
                start = at if start is None else start
                if len(words) > 1 and len(lines := by_length[min(len(words), 5)]) < _LINES:
                    lines.append(line.strip())
    return start or table.start, list(itertools.chain(*by_length.values()))


def _counts_rows(labels: list[str]) -> bool:
    """As in `1 a.jpg` and `2 b.jpg`, which would make a class of each image."""
    return len(set(labels)) == len(labels) > 4


def _whole(line: str) -> list[str]:
    return [line.strip('"')]


def _id_first(line: str) -> list[str]:
    path, rest, *_ = *line.split(None, 1), "", ""
    return delimited.spaced_cells(path, rest)


def _label_first(line: str) -> list[str]:
    *label, path = line.split(None, 1) or [""]
    return [path.strip().strip('"'), "".join(label).strip('"')]


def _path_last(line: str) -> list[str]:
    *label, path = line.rsplit(None, 1) or [""]
    return [path.strip('"'), "".join(label).strip().strip('"')]
