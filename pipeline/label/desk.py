"""A run's target, and what a table says of it. Hidden labels have no say."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from components.core import console
from components.core.errors import InputError
from components.core.files import read_json, read_progress
from components.core.randomness import generator
from components.data import label_rounds, picks_table
from components.data.classes import class_key
from components.data.label_rounds import Finder, Row
from components.data.store import NO_LABEL, Dataset, Subset
from pipeline.engine.folder import RunFolder

_FEWEST_VALIDATION = 50


@dataclasses.dataclass(frozen=True)
class Known:
    """For each row of the target. `labels` are the run's and the table's, as indices into `classes`."""

    classes: tuple[str, ...]
    labels: np.ndarray
    taken: np.ndarray  # labeled, or picked already
    order: list[int]  # the table's rows that have a class, the earliest first


class Desk:
    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.data = folder, Dataset(folder.path / "ingest")
        trained = read_json(folder.path / "export/model.json")["classes"]
        own = self.data.classes_of("target") if self.data.classes_differ else self.data.classes
        self.classes = tuple(dict.fromkeys([*trained, *own]))
        self.paths, self.ids = self.data.paths("target"), self.data.ids("target").tolist()
        self._places, self._finder = {x.hex(): at for at, x in enumerate(self.ids)}, Finder(self.paths)
        self._labels = np.load(self.data.folder / "target/labels.npy")
        self._waiting = [row for table in self._later_tables() for row in table]

    def _later_tables(self) -> Iterator[list[Row]]:
        """Those that the run holds for its next update: after a restore, and from `Run.label`."""
        saved = self.folder.saved()
        for name in (x for x in saved.tables if x not in saved.rounds) if saved else ():
            if (file := self.folder.labels / name).exists():
                meant = read_progress(self.folder.pictures_of(name)) or {}
                rows = label_rounds.read(file, None)
                yield [dataclasses.replace(x, picture=meant.get(str(x.line), [x.picture])[0]) for x in rows]
        if self.folder.next_table.exists():
            yield list(label_rounds.read(self.folder.next_table, None))

    def place(self, row: Row) -> int | None:
        """None for an image that the run has not seen yet."""
        with contextlib.suppress(InputError):
            return self._places.get(row.picture) if row.picture else self._finder.find(row)
        return None

    def pinned(self, rows: Sequence[Row]) -> list[Row]:
        """Each with its picture's hash, so that it stays with that picture."""
        places = map(self.place, rows)
        return [
            row if at is None else dataclasses.replace(row, picture=self.ids[at].hex())
            for row, at in zip(rows, places, strict=True)
        ]

    def blank(self, at: int, purpose: str | None, suggestion: str = "") -> Row:
        return picks_table.blank(self.paths[at], self.ids[at], purpose, suggestion)

    def added(self, rows: Sequence[Row]) -> list[str]:
        """The classes that an update needs --new_classes for."""
        keys = set(map(class_key, self.classes))
        return list(
            {class_key(x): x for x in picks_table.new_classes(rows) if class_key(x) not in keys}.values()
        )

    def known(self, rows: Sequence[Row]) -> Known:
        """Raises `InputError` for a label that is no class."""
        classes = (*self.classes, *self.added(rows))
        keys = {class_key(name): at for at, name in enumerate(classes)}
        labels = Subset(*[self._labels] * 3).relabeled(self.data.classes, classes).labels
        taken, order = self._labels != NO_LABEL, []
        waiting = (x for x in self._waiting if class_key(x.label) in keys or x.has_no_class(keys))
        for row in (*waiting, *rows):
            has_class = not row.is_blank(keys) and not row.has_no_class(keys)
            label = row.class_among(keys, classes) if has_class else NO_LABEL
            if (at := self.place(row)) is not None:
                taken[at], labels[at] = True, labels[at] if row.is_blank(keys) else label
                order += [at] * bool(has_class)
        return Known(classes, labels, taken, list(dict.fromkeys(order)))

    def spare(self, known: Known, count: int) -> int:
        """How many of `count` training images there are to pick."""
        return _at_most(
            "count", count, (~known.taken[self.data.subset("target", "train").rows]).sum(), "training"
        )

    def test_picks(self, known: Known, count: int, seed: int) -> list[Row]:
        """Validation images have had a say in the choice of network, so they come last.

        The temperature and the check of drift need some of them.
        """
        test, validation = (self.data.subset("target", split).rows for split in ("test", "validation"))
        spare, rng = validation[: max(0, len(validation) - _FEWEST_VALIDATION)], generator(seed, "label/test")
        found = np.concatenate([rng.permutation(rows[~known.taken[rows]]) for rows in (test, spare)])
        return [
            self.blank(at, "test") for at in found[: _at_most("test_count", count, len(found), "held-out")]
        ]


def _at_most(flag: str, wanted: int, there: int, kind: str) -> int:
    if wanted > there:
        console.warn(f"--{flag} is {wanted:,}, but the target can spare only {there:,} {kind} images.")
    return int(min(wanted, there))
