"""Reads what ingest wrote.

Each domain's folder holds, row for row: `images.npy` (uint8, [n, side, side, 3]), `splits.npy` (an index into
`SPLITS`), `labels.npy` (the labels a run may use), `scoring_labels.npy` (those and the hidden ones) and
`paths.json`. A label is an index into `Dataset.classes`, or `NO_LABEL`. For pretrained networks, each further
input size has an `images_<size>.npy`, made from the originals just as `predict` would; any other size is
derived from the largest. In an update, `origins.npy` has each image's row in the version before, or -1.
"""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from components.core.files import read_json

DOMAINS = ("source", "target")
SPLITS = ("train", "validation", "test")
NO_LABEL = -1


def ranks(strata: np.ndarray) -> np.ndarray:
    """For each image, how many of its stratum come before it."""
    order = np.argsort(strata, kind="stable")
    result = np.empty(len(strata), np.int64)
    result[order] = np.arange(len(strata)) - np.searchsorted(strata[order], strata[order])
    return result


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
        rows, labels = np.concatenate([self.rows, other.rows]), np.concatenate([self.labels, other.labels])
        return Subset(self.images, rows, labels, self.domain)

    @property
    def labeled(self) -> "Subset":
        return self[self.labels != NO_LABEL]

    def evenly(self, most: int) -> "Subset":
        """The classes take turns. Stored rows are in no order already."""
        return self[np.argsort(ranks(self.labels), kind="stable")[:most]]

    def take(self, index: Any = slice(None), size: int | None = None) -> np.ndarray:
        """The images at `index`, as stored or cut to their central `size` pixels."""
        images = np.asarray(self.images[self.rows[index]])
        if size is None:
            return images
        start = (images.shape[1] - size) // 2
        return np.ascontiguousarray(images[:, start : start + size, start : start + size])

    def relabeled(self, old: tuple[str, ...], new: tuple[str, ...]) -> "Subset":
        """Turns indices into `old` into indices into `new`; a class that `new` lacks becomes `NO_LABEL`."""
        position = {name: index for index, name in enumerate(new)}
        table = np.array([*(position.get(name, NO_LABEL) for name in old), NO_LABEL], np.int32)
        return Subset(self.images, self.rows, table[self.labels], self.domain)


@dataclasses.dataclass(frozen=True)
class Picks:
    """What ingest read from the data, for the options that are left to it."""

    stem: str  # small, medium or large, to suit the image size
    flip: bool  # a mirrored image keeps its class
    color_matters: bool  # color or brightness alone tells the classes apart, so training must keep them
    cutout: float  # side of the cut square, as a share of the image's side


def usable_part(folder: Path, checksums: Mapping[str, str]) -> Any:
    """What training can learn of a `Dataset`: no path, no skipped file and no hidden label."""
    arrays = {name: checksums[name] for name in checksums if name.endswith(".npy") and "scoring" not in name}
    return [arrays, Dataset(folder).facts]


def scored_part(folder: Path, checksums: Mapping[str, str]) -> Any:
    """That, with the hidden labels and the images' paths."""
    return [{name: checksums[name] for name in checksums if name.startswith(DOMAINS)}, Dataset(folder).facts]


@dataclasses.dataclass(frozen=True)
class _Derived:
    """Stored images at another side, resized as they are read."""

    stored: np.ndarray
    side: int

    def __len__(self) -> int:
        return len(self.stored)

    def __getitem__(self, rows: Any) -> np.ndarray:
        images, shape = self.stored[rows], (self.side, self.side)
        flat = images.reshape(-1, *images.shape[-3:])
        resized = [np.asarray(Image.fromarray(x).resize(shape, Image.Resampling.BILINEAR)) for x in flat]
        return np.array(resized, np.uint8).reshape(*images.shape[:-3], *shape, 3)


class Dataset:
    """Both domains of a run."""

    def __init__(self, folder: Path, size: int | None = None) -> None:
        self.folder, self._size = folder, size

    def at(self, size: int) -> "Dataset":
        """The same data at another input size."""
        return Dataset(self.folder, None if size == self.facts["preprocessing"]["size"] else size)

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        return read_json(self.folder / "summary.json")

    @functools.cached_property
    def facts(self) -> dict[str, Any]:
        """All of the summary that the properties below draw on, and so all that can shape a model."""
        summary = self.summary
        facts: dict[str, Any] = {
            key: summary[key] for key in ("classes", "preprocessing", "sizes", "picks") if key in summary
        }
        facts |= {domain: summary[domain]["classes"] for domain in DOMAINS}
        facts |= {"source_ranges": summary["source"]["ranges"]} if "ranges" in summary["source"] else {}
        return facts | {"size_given": "image_size" not in summary.get("pick_reasons", ())}

    @property
    def classes(self) -> tuple[str, ...]:
        """The source's classes, then those that only the target has."""
        return tuple(self.facts["classes"])

    def classes_of(self, domain: str) -> tuple[str, ...]:
        """A domain's classes, spelled as in `classes`. Empty where the data names none."""
        return tuple(self.facts[domain])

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
        """Whether ingest took the images for photographs, or was told of a pretrained network."""
        return "sizes" in self.facts

    @property
    def sizes(self) -> list[int]:
        """The input sizes at which the images are stored, the smallest first."""
        return sorted({self.facts["preprocessing"]["size"], *map(int, self.facts.get("sizes", ()))})

    @property
    def size_limit(self) -> int:
        """Of a model on a backbone: the --image_size that was given, or else the largest that is stored."""
        return self.facts["preprocessing"]["size"] if self.facts["size_given"] else max(self.sizes)

    @property
    def preprocessing(self) -> dict[str, Any]:
        first = self.facts["preprocessing"]
        if self._size is None:
            return first
        if self._size in self.sizes:
            return first | {"size": self._size, "resize": self.facts["sizes"][str(self._size)]}
        largest = self.at(max(self.sizes))
        return first | {
            "size": self._size,
            "resize": round(self._size * largest.stored_size / largest.image_size),
        }

    def preprocessing_of(self, domain: str) -> dict[str, Any]:
        """The domains differ in their ranges of values. `preprocessing` has the target's."""
        steps = self.preprocessing
        if domain == "target" or "source_ranges" not in self.facts:
            return steps
        return steps | {"decoding": steps["decoding"] | {"ranges": self.facts["source_ranges"]}}

    @property
    def image_size(self) -> int:
        """The side of the final model's input. Stored images may be larger, to leave room for crops."""
        return self.preprocessing["size"]

    @property
    def stored_size(self) -> int:
        return self.preprocessing["resize"]

    @property
    def picks(self) -> Picks:
        return Picks(**self.facts["picks"])

    def subset(self, domain: str, split: str) -> Subset:
        """A split with the labels that a run may learn from and choose by."""
        return self._subset(domain, split, "labels.npy")

    def scoring_subset(self, domain: str, split: str) -> Subset:
        """A split with its hidden labels too. For scores and pictures only."""
        return self._subset(domain, split, "scoring_labels.npy")

    def everything(self, domain: str) -> Subset:
        """All rows, without labels."""
        images: Any
        if self._size and self._size not in self.sizes:
            images = _Derived(self.at(max(self.sizes)).everything(domain).images, self.stored_size)
        else:
            images = np.load(self.folder / domain / f"images{f'_{self._size}' * bool(self._size)}.npy", "r")
        return Subset(images, np.arange(len(images)), np.broadcast_to(NO_LABEL, len(images)), domain)

    def origins(self, domain: str) -> np.ndarray:
        return np.load(self.folder / domain / "origins.npy")

    def paths(self, domain: str) -> list[str]:
        """Where each row came from."""
        return read_json(self.folder / domain / "paths.json")

    def _subset(self, domain: str, split: str, labels: str) -> Subset:
        folder = self.folder / domain
        rows = np.flatnonzero(np.load(folder / "splits.npy") == SPLITS.index(split))
        return Subset(self.everything(domain).images, rows, np.load(folder / labels)[rows], domain)
