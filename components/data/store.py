"""Reads what ingest wrote.

Each domain's folder holds, row for row: `ids.npy` (the hash of each image's pixels), `splits.npy` (an index
into `SPLITS`), `labels.npy` (the labels a run may use), `scoring_labels.npy` (those and the hidden ones) and
`paths.json`. A label is an index into `Dataset.classes`, or `NO_LABEL`. In an update, `origins.npy` has each
image's row in the version before, or -1. Rows with the same number in `groups.npy` are one piece of evidence,
and `no_class.npy` marks those that are labeled "none of these". The images are in `shards`.
"""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from components.core.files import plain, read_json
from components.core.records import Ingested, Picks
from components.core.sizes import Size, central, side_of, size_of, spelled, times
from components.data import shards
from components.data.decoding.images import Preprocessing
from components.data.decoding.pictures import short_digest

DOMAINS = ("source", "target")
SPLITS = ("train", "validation", "test")
NO_LABEL = -1
NO_CLASS = -2  # the label "none of these", where a caller asks for it
BASELINE, BASELINE_ODDS = "baseline.npy", "baseline_probabilities.npy"
_FEWEST_VALIDATION = 50  # images, for the temperature and the check of drift


def ranks(strata: np.ndarray) -> np.ndarray:
    """For each image, how many of its stratum come before it."""
    order = np.argsort(strata, kind="stable")
    result = np.empty(len(strata), np.int64)
    result[order] = np.arange(len(strata)) - np.searchsorted(strata[order], strata[order])
    return result


def relabeled(labels: np.ndarray, old: Sequence[str], new: Sequence[str]) -> np.ndarray:
    """Turns indices into `old` into indices into `new`; a class that `new` lacks becomes `NO_LABEL`."""
    position = {name: index for index, name in enumerate(new)}
    return np.array([*(position.get(name, NO_LABEL) for name in old), NO_CLASS, NO_LABEL], np.int32)[labels]


@dataclasses.dataclass(frozen=True)
class Subset:
    """Some rows of a domain. The images stay on disk until `take` asks for them."""

    images: np.ndarray
    rows: np.ndarray
    labels: np.ndarray
    domain: str = ""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> "Subset":
        return Subset(self.images, self.rows[index], self.labels[index], self.domain)

    def __add__(self, other: "Subset") -> "Subset":
        rows = np.concatenate([self.rows, other.rows])
        labels = np.concatenate([self.labels, other.labels])
        return Subset(self.images, rows, labels, self.domain)

    @property
    def labeled(self) -> "Subset":
        return self[self.labels != NO_LABEL]

    def evenly(self, most: int) -> "Subset":
        """The classes take turns. Stored rows are in no order already."""
        return self[np.argsort(ranks(self.labels), kind="stable")[:most]]

    def take(self, index: Any = slice(None), size: Size | None = None) -> np.ndarray:
        """The images at `index`, as stored or cut to their central `size` pixels."""
        images = np.asarray(self.images[self.rows[index]])
        return np.ascontiguousarray(images[:, *central(size, images.shape[1:3])]) if size else images

    def relabeled(self, old: tuple[str, ...], new: tuple[str, ...]) -> "Subset":
        return Subset(self.images, self.rows, relabeled(self.labels, old, new), self.domain)


def usable_part(folder: Path, checksums: Mapping[str, str]) -> Any:
    """What training can learn of a `Dataset`: no path, no skipped file and no hidden label."""
    arrays = {name: checksums[name] for name in checksums if name.endswith(".npy") and "scoring" not in name}
    return [arrays, Dataset(folder).facts]


def scored_part(folder: Path, checksums: Mapping[str, str]) -> Any:
    """That, with the hidden labels and the images' paths."""
    return [{name: checksums[name] for name in checksums if name.startswith(DOMAINS)}, Dataset(folder).facts]


def stored_pixels(workdir: Path | str, domain: str) -> np.ndarray:
    """All of a domain's images at the run's size, in the order of `paths.json`."""
    data = Dataset(Path(workdir) / "ingest")
    return data.everything(domain).take(size=data.image_size)


class Dataset:
    """Both domains of a run."""

    def __init__(self, folder: Path, size: Size | None = None) -> None:
        self.folder, self._size = folder, size

    def at(self, size: Size) -> "Dataset":
        """The same data at another input size."""
        return Dataset(self.folder, None if size == size_of(self.summary.preprocessing["size"]) else size)

    @functools.cached_property
    def summary(self) -> Ingested:
        return Ingested.read(self.folder)

    @property
    def facts(self) -> dict[str, Any]:
        """All of the summary that the properties below draw on, and so all that can shape a model."""
        own = self.summary
        facts = {"preprocessing": own.preprocessing, "sizes": own.sizes, "picks": own.picks}
        facts = {key: x for key, x in (facts | {"source_ranges": own.source.ranges}).items() if x}
        classes = {"classes": own.classes, "source": own.source.classes, "target": own.target.classes}
        return plain({**facts, **classes, "size_given": self.size_given})

    @property
    def size_given(self) -> bool:
        return "image_size" not in self.summary.pick_reasons

    @property
    def classes(self) -> tuple[str, ...]:
        """The source's classes, then those that only the target has."""
        return tuple(self.summary.classes)

    def classes_of(self, domain: str) -> tuple[str, ...]:
        """A domain's classes, spelled as in `classes`. Empty where the data names none."""
        return tuple(self.summary[domain].classes)

    @property
    def classes_differ(self) -> bool:
        """Whether the target names classes and the source has none of them."""
        target = set(self.classes_of("target"))
        return bool(target) and target.isdisjoint(self.classes_of("source"))

    def served_domain(self, head: Sequence[str]) -> str:
        """What a model of these classes is for: the target, unless that names classes and none of these."""
        target = set(self.classes_of("target"))
        return "source" if target and target.isdisjoint(head) else "target"

    @property
    def for_pretrained(self) -> bool:
        """Whether ingest found that pretrained networks suit the images, or was told of one."""
        return bool(self.summary.sizes)

    @property
    def sizes(self) -> list[Size]:
        """The run's input size and any larger that its images suffice for, the smallest first."""
        return sorted(
            set(map(size_of, [self.summary.preprocessing["size"], *self.summary.sizes])), key=side_of
        )

    @property
    def largest(self) -> "Dataset":
        return self.at(self.sizes[-1])

    @property
    def preprocessing(self) -> dict[str, Any]:
        first = self.summary.preprocessing
        if self._size is None:
            return first
        resize = self.summary.sizes.get(spelled(self._size)) or times(self._size, 1 / self.largest.view)
        return first | {"size": self._size, "resize": resize}

    def preprocessing_of(self, domain: str) -> dict[str, Any]:
        """The domains differ in their ranges of values. `preprocessing` has the target's."""
        steps = self.preprocessing
        if domain == "target" or not self.summary.source.ranges:
            return steps
        return steps | {"decoding": steps["decoding"] | {"ranges": plain(self.summary.source.ranges)}}

    @property
    def image_size(self) -> Size:
        """Of the final model's input. Stored images may be larger, to leave room for crops."""
        return size_of(self.preprocessing["size"])

    @property
    def view(self) -> float:
        """The share of a stored image's side that a model sees outside training."""
        return side_of(self.image_size) / side_of(size_of(self.preprocessing["resize"]))

    @property
    def picks(self) -> Picks:
        assert self.summary.picks, "a finished ingest has them"
        return self.summary.picks

    def subset(self, domain: str, split: str) -> Subset:
        """A split with the labels that a run may learn from and choose by.

        An image of no class has no label here, and is left out of the training split.
        """
        return self._subset(domain, split, "labels.npy")

    def scoring_subset(self, domain: str, split: str) -> Subset:
        """A split with its hidden labels too. For scores and pictures only."""
        return self._subset(domain, split, "scoring_labels.npy")

    def everything(self, domain: str) -> Subset:
        """All rows, without labels."""
        folder, steps = self.folder / domain, self.preprocessing_of(domain)
        images: Any = np.load(folder / "images.npy", "r") if (folder / "images.npy").exists() else None
        if images is None or self._size:
            images = shards.Images(*shards.images_in(folder), Preprocessing.from_dict(steps))
        return Subset(images, np.arange(len(images)), np.broadcast_to(NO_LABEL, len(images)), domain)

    def ids(self, domain: str) -> np.ndarray:
        """Where the hashes of the originals are not on record, those of the stored pixels serve."""
        if (path := self.folder / domain / "ids.npy").exists():
            return np.load(path)
        images = Dataset(self.folder).everything(domain).images
        return np.array([short_digest(images[row].tobytes()) for row in range(len(images))], "S16")

    def groups(self, domain: str) -> np.ndarray:
        """For each row, a number that it shares with its near copies and the rest of its group."""
        path = self.folder / domain / "groups.npy"
        return np.load(path) if path.exists() else np.arange(len(self._splits(domain)))

    def labels(self, domain: str, names: tuple[str, ...]) -> np.ndarray:
        """For each row, the label that a run may use: an index into `names`, `NO_LABEL` or `NO_CLASS`."""
        labels = relabeled(np.load(self.folder / domain / "labels.npy"), self.classes, names)
        return np.where(self.no_class(domain), NO_CLASS, labels)

    def no_class(self, domain: str, split: str | None = None) -> np.ndarray:
        """For each row, whether it is labeled "none of these", and is in that `split`."""
        path, splits = self.folder / domain / "no_class.npy", self._splits(domain)
        found = np.load(path) if path.exists() else np.zeros(len(splits), bool)
        return found & (splits == SPLITS.index(split)) if split else found

    def untested(self) -> np.ndarray:
        """The target's rows that could take a test label.

        Validation images have had a say in the choice of network, so they come last, and some must stay.
        """
        test, validation = (self.subset("target", split) for split in ("test", "validation"))
        spare = test + validation[: max(0, len(validation) - _FEWEST_VALIDATION)]
        return spare.rows[self.labels("target", self.classes)[spare.rows] == NO_LABEL]

    def arrivals(self, domain: str) -> np.ndarray:
        """For each row, a number that is larger if the image came in a later update."""
        path = self.folder / domain / "arrivals.npy"
        return np.load(path) if path.exists() else np.zeros(len(self._splits(domain)), int)

    def baseline(self, names: tuple[str, ...]) -> np.ndarray | None:
        """The answers of the user's own model for the target, as labels. One past `names` is another."""
        if not (path := self.folder / "target" / BASELINE).exists():
            return None
        own = np.load(path)
        found = relabeled(own, (*self.classes, ""), names)
        return np.where((found == NO_LABEL) & (own >= 0), len(names), found)

    def baseline_votes(self, names: tuple[str, ...], rows: np.ndarray) -> np.ndarray | None:
        """Its probabilities, or else its labels as such. Zeros where it says nothing."""
        if (path := self.folder / "target" / BASELINE_ODDS).exists():
            return np.load(path, "r")[rows][:, list(map(self.classes.index, names))]
        own = self.baseline(names)
        return None if own is None else own[rows, None] == np.arange(len(names))

    def origins(self, domain: str) -> np.ndarray:
        return np.load(self.folder / domain / "origins.npy")

    def sources(self) -> np.ndarray | None:
        """Which source each of the source's rows is from, if there are several."""
        return np.load(path) if (path := self.folder / "source/sources.npy").exists() else None

    def paths(self, domain: str) -> list[str]:
        """Where each row came from."""
        return read_json(self.folder / domain / "paths.json")

    def _subset(self, domain: str, split: str, labels: str) -> Subset:
        rows = np.flatnonzero(self._splits(domain) == SPLITS.index(split))
        rows = rows[~self.no_class(domain)[rows]] if split == "train" else rows
        return Subset(
            self.everything(domain).images, rows, np.load(self.folder / domain / labels)[rows], domain
        )

    def _splits(self, domain: str) -> np.ndarray:
        return np.load(self.folder / domain / "splits.npy")
