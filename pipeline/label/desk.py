"""A run's target, and what a table says of it. Hidden labels have no say."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from components.core import console
from components.core.errors import InputError
from components.core.files import read_progress
from components.core.randomness import generator
from components.core.records import Card
from components.data.classes import class_key
from components.data.store import NO_LABEL, Dataset, ranks
from components.data.tables import label_rounds, picks_table
from components.data.tables.label_rounds import Finder, Row
from pipeline.engine import versions
from pipeline.engine.folder import RunFolder
from pipeline.engine.stages import NAMES


@dataclasses.dataclass(frozen=True)
class Known:
    """For each row of the target. `labels` are the run's and the table's, as in `Dataset.labels`."""

    classes: tuple[str, ...]
    labels: np.ndarray
    taken: np.ndarray  # labeled, or picked already
    tested: np.ndarray  # for scoring
    order: list[int]  # the table's training rows that have a label, the earliest first


class Desk:
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        # Places in the store, which stay as they are while an update goes on beside the page.
        self.stages = {name: result.path for name in NAMES if (result := folder.in_place(name))}
        self.version = versions.in_use(folder)
        self.data = Dataset(self.stages["ingest"])
        self.trained = Card.read(self.stages["export"]).classes
        own = self.data.classes_of("target") if self.data.classes_differ else self.data.classes
        self.classes = tuple(dict.fromkeys([*self.trained, *own]))
        self.paths, self.ids = self.data.paths("target"), self.data.ids("target").tolist()
        self.places = {x.hex(): at for at, x in enumerate(self.ids)}
        self._finder = Finder(self.paths)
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
            return self.places.get(row.picture) if row.picture else self._finder.find(row)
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
        labels, order = self.data.labels("target", classes), []
        taken = labels != NO_LABEL
        tested = np.isin(np.arange(len(labels)), self.data.subset("target", "test").rows)
        waiting = (x for x in self._waiting if class_key(x.label) in keys or x.has_no_class(keys))
        for row in (*waiting, *rows):
            label = row.class_among(keys, classes)
            if (at := self.place(row)) is not None:
                taken[at] = True
                if label != NO_LABEL:
                    labels[at], tested[at] = label, row.purpose == "test" if row.purpose else tested[at]
                    order += [at] * (not tested[at])
        return Known(classes, labels, taken, tested, list(dict.fromkeys(order)))

    def spare(self, known: Known, count: int) -> int:
        """How many of `count` training images there are to pick."""
        return _at_most(
            "count", count, (~known.taken[self.data.subset("target", "train").rows]).sum(), "training"
        )

    def test_picks(self, known: Known, count: int, seed: int) -> list[Row]:
        """At random, but a group gets a second label only when every other has one."""
        rows = self.data.untested()
        rng = generator(seed, "label/test")
        groups = self.data.groups("target")
        rows = rng.permutation(rows[~known.taken[rows]])
        # A large group is no likelier than a small one.
        rows = rows[np.argsort(rng.random(len(groups))[groups[rows]], kind="stable")]
        rows = rows[np.argsort(~known.tested[rows], kind="stable")]
        before = groups[known.taken & known.tested]
        found = rows[np.argsort(ranks(np.concatenate([before, groups[rows]]))[len(before) :], kind="stable")]
        return [
            self.blank(at, "test") for at in found[: _at_most("test_count", count, len(found), "held-out")]
        ]


def _at_most(flag: str, wanted: int, there: int, kind: str) -> int:
    if wanted > there:
        console.warn(f"--{flag} is {wanted:,}, but the target can spare only {there:,} {kind} images.")
    return int(min(wanted, there))
