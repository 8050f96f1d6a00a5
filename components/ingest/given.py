"""The labels that --target_labels_from gives, round after round."""

import collections
import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from components.core.errors import InputError
from components.core.files import file_digest, read_json
from components.core.stage import Round
from components.data import label_rounds
from components.data.store import NO_LABEL, SPLITS, Dataset
from components.ingest.decoding import Decoded

NO_PURPOSE = -1
MEANT = "labeled_images.json"
# The hash of the image that each line named, by a table's digest. Next week its path may be another's.
Meant = dict[str, dict[str, str]]


@dataclasses.dataclass(frozen=True)
class Given:
    """For each decoded file. Of two rounds, the later wins."""

    labels: np.ndarray
    purposes: np.ndarray
    warnings: list[str]
    meant: Meant

    @classmethod
    def of(
        cls,
        rounds: Sequence[Round],
        decoded: Decoded,
        names: dict[str, str],
        encoding: str | None,
        earlier: Meant,
    ) -> Self:
        """`names` are the classes by their keys."""
        paths, hashes = decoded.paths, [each.hex() for each in decoded.facts["hash"].tolist()]
        labels, purposes = np.full(len(paths), NO_LABEL, np.int32), np.full(len(paths), NO_PURPOSE, np.int8)
        finder, lost, meant = label_rounds.Finder(paths), 0, Meant()
        classes, spelled = {key: index for index, key in enumerate(names)}, list(names.values())
        copies = collections.defaultdict(list)
        for index, picture in enumerate(hashes):
            copies[picture].append(index)
        for each in rounds:
            lines: dict[int, tuple[label_rounds.Row, int]] = {}
            with _named(each):
                digest = file_digest(each.file)
                pictures = meant[digest] = dict(earlier.get(digest, {}))
                for row in label_rounds.read(each.file, encoding):
                    try:
                        found = None if str(row.line) in pictures else finder.find(row)
                        label = row.class_among(classes, spelled)
                    except InputError:
                        if each.new:
                            raise
                        lost += 1
                        continue
                    if found is not None:
                        first, its_label = lines.setdefault(found, (row, label))
                        if (its_label, first.purpose) != (label, row.purpose):
                            raise InputError(
                                f"lines {first.line} and {row.line} disagree about {row.path!r}."
                            )
                        pictures[str(row.line)] = hashes[found]
                    files = copies[pictures[str(row.line)]]
                    lost += not files
                    labels[files] = label
                    purposes[files] = SPLITS.index(row.purpose) if row.purpose else purposes[files]
        gone = f"{lost} labels of earlier rounds are left out, since their images or classes are gone."
        return cls(labels, purposes, [gone] * bool(lost), meant)


def meant_in(data: Dataset | None) -> Meant:
    return read_json(data.folder / MEANT) if data and (data.folder / MEANT).exists() else {}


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
        raise InputError(f"--target_labels_from={each.file}: {error}") from None
    except FileNotFoundError:
        raise InputError(
            f"{each.file} held labels of an earlier round, and is gone. Put it back, or leave all rounds out "
            "with --target_labels_from=."
        ) from None
