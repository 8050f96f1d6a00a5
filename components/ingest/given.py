"""The labels that --target_labels_from gives, round after round."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from components.core.errors import InputError
from components.core.stage import Round
from components.data import label_rounds
from components.data.store import NO_LABEL, SPLITS

NO_PURPOSE = -1


@dataclasses.dataclass(frozen=True)
class Given:
    """For each decoded file. Of two rounds, the later wins."""

    labels: np.ndarray
    purposes: np.ndarray
    warnings: list[str]

    @classmethod
    def of(
        cls, rounds: Sequence[Round], paths: Sequence[str], names: dict[str, str], encoding: str | None
    ) -> Self:
        """`names` are the classes by their keys."""
        labels, purposes = np.full(len(paths), NO_LABEL, np.int32), np.full(len(paths), NO_PURPOSE, np.int8)
        finder, lost = label_rounds.Finder(paths), 0
        classes, spelled = {key: index for index, key in enumerate(names)}, list(names.values())
        for each in rounds:
            lines: dict[int, label_rounds.Row] = {}
            with _named(each):
                for row in label_rounds.read(each.file, encoding):
                    try:
                        index, label = finder.find(row), row.class_among(classes, spelled)
                    except InputError:
                        if each.new:
                            raise
                        lost += 1
                        continue
                    first = lines.setdefault(index, row)
                    if first is not row and (labels[index], first.purpose) != (label, row.purpose):
                        raise InputError(f"lines {first.line} and {row.line} disagree about {row.path!r}.")
                    labels[index] = label
                    purposes[index] = SPLITS.index(row.purpose) if row.purpose else purposes[index]
        gone = f"{lost} labels of earlier rounds are left out, since their images or classes are gone."
        return cls(labels, purposes, [gone] * bool(lost))


def check_readable(rounds: Sequence[Round], encoding: str | None) -> None:
    """Before any decoding."""
    for each in rounds:
        with _named(each):
            if not list(label_rounds.read(each.file, encoding)):
                raise InputError("no label is filled in. Fill in the column `label`, and save the file.")


@contextlib.contextmanager
def _named(each: Round) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"--target_labels_from={each.file}: {error}") from None
    except FileNotFoundError:
        raise InputError(
            f"{each.file} held labels of an earlier round, and is gone. Put it back, or leave all rounds out "
            "with --target_labels_from=."
        ) from None
