"""The labels that --target_labels_from gives, round after round. A label belongs to a picture, not a path."""

import collections
import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from components.core.errors import InputError
from components.core.stage import Round
from components.data.store import NO_CLASS, NO_LABEL, SPLITS, Dataset
from components.data.tables import label_rounds
from components.data.tables.label_rounds import Finder, Row
from components.ingest import decoding
from components.ingest.decoding import Decoded

NO_PURPOSE = -1


@dataclasses.dataclass(frozen=True)
class Given:
    """For each decoded file. Of two rounds, the later wins."""

    labels: np.ndarray
    purposes: np.ndarray
    warnings: list[str]
    pictures: list[dict[str, list[str]]]  # `Round.pictures` of each round

    @classmethod
    def of(
        cls,
        rounds: Sequence[Round],
        decoded: Decoded,
        names: dict[str, str],
        encoding: str | None,
        seen: Dataset | None,
    ) -> Self:
        """`names` are the classes by their keys. `seen` is the ingest at which the user looked."""
        count, lost, pictures, gallery = len(decoded.paths), 0, [], _Gallery(decoded, seen)
        labels, purposes = np.full(count, NO_LABEL, np.int32), np.full(count, NO_PURPOSE, np.int8)
        classes, spelled = {key: index for index, key in enumerate(names)}, list(names.values())
        for each in rounds:
            pictures.append(meant := dict(each.pictures))
            lines: dict[str, tuple[Row, int]] = {}
            with _named(each):
                for row in (x for x in label_rounds.read(each.file, encoding) if not x.is_blank(classes)):
                    try:
                        known_as = meant.get(str(row.line)) or gallery.meant(row)
                        label = NO_CLASS if row.has_no_class(classes) else row.class_among(classes, spelled)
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
                    lost, labels[files] = lost + (not files), label
                    purposes[files] = SPLITS.index(row.purpose) if row.purpose else purposes[files]
                if each.new and not any(map(gallery.files, meant.values())):
                    raise InputError("none of its pictures is in the target. Is it another run's table?")
        gone = f"{lost} labels wait in the run, since their pictures or classes are not in the data now."
        return cls(labels, purposes, [gone] * bool(lost), pictures)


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


def named_in(rounds: Sequence[Round], encoding: str | None) -> set[bytes]:
    names = [name for each in rounds for known_as in each.pictures.values() for name in known_as]
    names += [row.picture for each in rounds for row in label_rounds.read(each.file, encoding) if row.picture]
    return set(map(bytes.fromhex, names))


def check_readable(rounds: Sequence[Round], encoding: str | None) -> None:
    """Before any decoding."""
    for each in rounds:
        with _named(each):
            if not list(label_rounds.read(each.file, encoding)):
                raise InputError(
                    "no label is filled in. Fill in the column `label`, and save the file. The labeling page "
                    "saves its own among the browser's downloads."
                )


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
