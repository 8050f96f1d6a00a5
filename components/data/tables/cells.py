"""Reads the label in a row of any table, and refuses a column that holds no classes."""

import contextlib
import re
from collections.abc import Collection, Sequence

from components.core.errors import InputError
from components.core.text import some
from components.data.classes import class_key
from components.data.tables import columns, json_records

_FEWEST_MEASURED = 10  # distinct numbers
_COMBINED = 0.1  # of the classes; among hundreds, `baseball bat` may stand beside `baseball` and `bat`
_FEWEST_ZEROS, _MOST_ZEROS = 5, 0.1  # rows; a share of them


class Labels:
    """Without `strict`, the labels will be ignored, so that a doubt about them does not count."""

    def __init__(self, found: columns.Columns, sample: Sequence[Sequence[str]], strict: bool) -> None:
        self._columns, self._strict = found, strict
        self._branches: dict[str, list[str]] = {}  # of a taxonomy, by their last name
        if strict and found.one_hot:
            rows = [{row[at].casefold() for at in found.one_hot} for row in sample]
            check_zeros(sum(x != {""} and x.isdisjoint(columns.ON) for x in rows), len(rows), "empty cells")

    def of(self, line: int, cells: Sequence[str]) -> str:
        at = self._columns.roles.get("label")
        written = "" if at is None else cells[at]
        found = [] if self._columns.one_hot else self._leaves(line, written) or json_records.chosen(written)
        for at, name in self._columns.one_hot.items():
            if cells[at].casefold() not in columns.ON + columns.OFF:
                raise InputError(f"line {line} has {cells[at]!r} in the column {name!r}. Give 0 or 1.")
            found += [name] * (cells[at].casefold() in columns.ON)
        if len(found) > 1 and self._strict:
            raise InputError(f"line {line} has the labels {some(found, repr)}. Give each image one class.")
        return found[0] if found else ""

    def _leaves(self, line: int, written: str) -> list[str]:
        """A taxonomy's last level is the class, so that it can match the other domain's."""
        branches = json_records.branches(written)
        for branch in branches:
            other = self._branches.setdefault(class_key(branch[-1]), branch)
            if other != branch and self._strict:
                raise InputError(
                    f"line {line} has the label {' > '.join(branch)!r}, which ends as {' > '.join(other)!r} "
                    "does. Rename one, since the last name is the class."
                )
        return [branch[-1] for branch in branches]


def check_zeros(zeros: int, rows: int, unlabeled: str) -> None:
    """Of one-hot rows. Many without a 1 are more often a class, such as `healthy`, than unlabeled."""
    if zeros >= _FEWEST_ZEROS and zeros > _MOST_ZEROS * rows:
        raise InputError(
            f"{zeros / rows:.0%} of its rows have 0 for every class. If they are a class of their own, add a "
            f"column for it; if they have no label, give them {unlabeled} in place of the zeros."
        )


def check_classes(labels: Collection[str], rows: int) -> None:
    """`labels` are the distinct ones in so many `rows`."""
    parts = {label: re.findall(r"""[^\s,;|+/&\[\]()'"]+""", label) for label in labels}
    alone = {class_key(each[0]) for each in parts.values() if len(each) == 1}
    several = sorted(
        label
        for label, each in parts.items()
        if len(each) > 1
        and ({*map(class_key, each)} <= alone or re.fullmatch(r"\[.*[^\W\d_]['\"]?,.*\]", label))
        and not re.fullmatch(r"\d+,\d+", label)
    )
    if len(several) > _COMBINED * len(labels):
        raise InputError(
            f"labels such as {several[0]!r} hold several classes. Give each image one class; if that is one, "
            "join its words with _."
        )
    with contextlib.suppress(ValueError):
        numbers = [float(label.replace(",", ".")) for label in labels]
        if len(numbers) < _FEWEST_MEASURED:
            return
        scattered = 2 * len(numbers) > max(rows, 40) and max(numbers) - min(numbers) > 2 * len(numbers)
        if scattered or (any(each % 1 for each in numbers) and len(numbers) > min(50, rows / 4)):
            raise InputError(
                f"its labels are {len(numbers):,} different numbers, which look like measurements and not "
                "classes. Sort them into a few classes, or name another column with --manifest_label_column."
            )
