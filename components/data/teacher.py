"""Reads what teach wrote."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from components.core.files import plain
from components.core.records import Member, Taught
from components.core.sizes import size_of
from components.data import shards
from components.data.store import DOMAINS, Dataset

SOFT_LABELS, TEXTS = "soft_labels.npy", "texts.npy"
AGREEING = 0.6  # of the answers, for members that each work alone; under it, they are at odds
FIRST = "pretrained"  # the key of the first network
_FEWEST_FOR_INT8 = 500  # training images; on fewer, quantizing costs about what it saves


def repays_int8(data: Dataset) -> bool:
    counts = [len(data.subset(domain, "train")) for domain in DOMAINS]
    return all(counts) and sum(counts) >= _FEWEST_FOR_INT8


def embedded(embeddings: np.ndarray | shards.Rows) -> np.ndarray:
    """Which rows a network has seen."""
    return ~np.isnan(embeddings[:, 0])


def taught_part(folder: Path, checksums: Mapping[str, str]) -> Any:
    """All but the timings and remarks."""
    own = Taught.read(folder)
    facts = plain([own.used, *(x or None for x in (own.networks, own.committee, own.classes, own.signs))])
    return [{name: checksums[name] for name in checksums if name != "summary.json"}, facts]


@dataclasses.dataclass(frozen=True)
class Teacher:
    """A committee of pretrained networks, and the labels that it gave the target."""

    folder: Path
    labels: Path | None = None  # in place of its own soft labels

    @classmethod
    def among(cls, inputs: Mapping[str, Path]) -> Self | None:
        """None where the run trains from scratch."""
        teacher = cls(inputs["teach"]) if "teach" in inputs else None
        return teacher if teacher and teacher.summary.used else None

    @functools.cached_property
    def summary(self) -> Taught:
        return Taught.read(self.folder)

    @property
    def members(self) -> dict[str, Member]:
        return self.summary.committee

    def path(self, key: str, domain: str, shard: int | str = 0) -> Path:
        """An update adds a numbered shard, and an `index`."""
        return self.folder / f"{f'{key}_' * (key != FIRST)}{domain}_embeddings{f'_{shard}' * bool(shard)}.npy"

    def shards(self, key: str, domain: str) -> shards.Rows:
        paths = itertools.takewhile(Path.exists, (self.path(key, domain, at) for at in itertools.count()))
        found, index = [np.load(path, "r") for path in paths], self.path(key, domain, "index")
        return shards.Rows(found, np.load(index) if index.exists() else shards.whole(len(found[0])))

    def embeddings(self, key: str) -> dict[str, Any]:
        """By domain. A row that the member has not seen is not a number."""
        return {domain: self.shards(key, domain) for domain in DOMAINS}

    def saw_all(self, key: str) -> bool:
        return key in self.members and all(embedded(each).all() for each in self.embeddings(key).values())

    def features_of(self, model: Mapping[str, Any]) -> dict[str, np.ndarray] | None:
        """The embeddings that a model's head reads, if it is a head on a frozen member. `model` is a spec."""
        member = self.members.get(key := model["backbone"])
        shape = size_of(model["size"]), model["cut"], model["trainable_from"], model["cells"]
        same = member and shape == (member.size, member.depth, member.depth, None) and "skipped" not in model
        return self.embeddings(key) if same and self.saw_all(key) else None

    def of_no_class(self, rows: np.ndarray) -> np.ndarray:
        """Which of these rows of the target are like images labeled "none of these". That is what a soft
        label lacks of 1.
        """
        soft = self.soft_labels(rows, self.summary.classes)
        return 1 - soft.sum(1) > soft.max(1)

    def soft_labels(self, rows: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        """Probabilities of `classes` for these rows of the target. One that the teacher lacks gets 0."""
        own = {name: index for index, name in enumerate(self.summary.classes)}
        soft = np.load(self.labels or self.folder / SOFT_LABELS, "r")[rows]
        return np.pad(soft, [(0, 0), (0, 1)])[:, [own.get(name, -1) for name in classes]].astype(np.float32)
