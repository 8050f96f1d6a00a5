"""The labels that --target_labels_from gives, round after round. A label belongs to a picture, not a path."""

import collections
import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from components.core.errors import InputError
from components.core.stage import Round
from components.data.classes import class_key
from components.data.store import NO_LABEL, SPLITS, Dataset
from components.data.tables import label_rounds
from components.data.tables.label_rounds import Finder, Row
from components.ingest import decoding
from components.ingest.decoding import Decoded

NO_PURPOSE = -1


class Tables:
    """Each round with its rows that have a label. They are read, or refused, before any decoding."""

    def __init__(self, rounds: Sequence[Round], encoding: str | None) -> None:
        self.rounds = [(each, _rows(each, encoding)) for each in rounds]
        rows = [row for _, own in self.rounds for row in own]
        self.class_keys = {class_key(row.label) for row in rows}
        pictures = [name for each in rounds for known_as in each.pictures.values() for name in known_as]
        self.named = set(map(bytes.fromhex, pictures + [row.picture for row in rows if row.picture]))


class Given:
    """The `labels` and `purposes` of the decoded files. Of two rounds, the later wins."""

    def __init__(self, tables: Tables, decoded: Decoded, names: dict[str, str], seen: Dataset | None) -> None:
        """`names` are the classes by their keys. `seen` is the ingest at which the user looked."""
        count, lost, gallery = len(decoded.paths), 0, _Gallery(decoded, seen)
        self.labels, self.purposes = np.full(count, NO_LABEL, np.int32), np.full(count, NO_PURPOSE, np.int8)
        self.pictures: list[dict[str, list[str]]] = []  # `Round.pictures` of each round
        classes, spelled = {key: index for index, key in enumerate(names)}, list(names.values())
        for each, rows in tables.rounds:
            self.pictures.append(meant := dict(each.pictures))
            lines: dict[str, tuple[Row, int]] = {}
            with _named(each):
                for row in (x for x in rows if not x.is_blank(classes)):
                    try:
                        known_as = meant.get(str(row.line)) or gallery.meant(row)
                        label = row.class_among(classes, spelled)
                        files = gallery.files(known_as)
                    except InputError:
                        if each.new:
                            raise
                        lost += 1
                        continue
                    first, its_label = lines.setdefault(known_as[0], (row, label))
                    if each.new and (its_label, first.purpose) != (label, row.purpose):
                        raise InputError(f"lines {first.line} and {row.line} disagree about {row.path!r}.")
                    meant[str(row.line)] = list(dict.fromkeys([*known_as, *gallery.names(files[:1])]))
                    lost, self.labels[files] = lost + (not files), label
                    self.purposes[files] = SPLITS.index(row.purpose) if row.purpose else self.purposes[files]
                if each.new and not any(map(gallery.files, meant.values())):
                    raise InputError("none of its pictures is in the target. Is it another run's table?")
        gone = f"{lost} labels wait in the run, since their pictures or classes are not in the data now."
        self.warnings = [gone] * bool(lost)


class _Gallery:
    """Finds the picture that a row means, and the files that hold it now."""

    def __init__(self, decoded: Decoded, seen: Dataset | None) -> None:
        self._facts, self._now = decoded.facts, Finder(decoded.paths)
        self._then = Finder(seen.paths("target") if seen else [])
        self._holders = collections.defaultdict(list)
        for index, names in enumerate(decoded.facts[list(decoding.NAMES)].tolist()):
            for name in set(names) - {b""}:
                self._holders[name.hex()].append(index)
        self._seen_ids = seen.ids("target") if seen else np.zeros(0, "S16")

    def meant(self, row: Row) -> list[str]:
        if row.picture:
            return [row.picture]
        if self._then.agreement(row) >= max(1, self._now.agreement(row)):
            return [self._seen_ids[self._then.find(row)].hex()]
        return self.names([self._now.find(row)])

    def files(self, known_as: Sequence[str]) -> list[int]:
        found = next(filter(None, map(self._holders.get, known_as)), [])
        return [copy for index in found[:1] for copy in self._holders[self.names([index])[0]]]

    def names(self, files: Sequence[int]) -> list[str]:
        """The file's digest serves when other options or libraries decode it to other pixels."""
        return [x.hex() for at in files for x in self._facts[["id", "file"]][at].item() if x]


def _rows(each: Round, encoding: str | None) -> list[Row]:
    with _named(each):
        if not (rows := list(label_rounds.read(each.file, encoding))):
            raise InputError(
                "no label is filled in. Fill in the column `label`, and save the file. The labeling page "
                "saves its own among the browser's downloads."
            )
        return rows


@contextlib.contextmanager
def _named(each: Round) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"--target_labels_from={each.origin or each.file}: {error}") from None
    except FileNotFoundError:
        raise InputError(
            f"{each.file} held labels of an earlier round, and is gone. Put it back, or leave all rounds out "
            "with --target_labels_from=."
        ) from None
