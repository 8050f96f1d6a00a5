"""Reads what teach wrote."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from components.core.files import read_json
from components.data.store import DOMAINS, Dataset
from models import backbones
from models.backbones import Backbone
from models.spec import Prefix

SOFT_LABELS = "soft_labels.npy"
_FEWEST_FOR_INT8 = 500  # training images; on fewer, quantizing costs about what it saves


def repays_int8(data: Dataset) -> bool:
    counts = [len(data.subset(domain, "train")) for domain in DOMAINS]
    return all(counts) and sum(counts) >= _FEWEST_FOR_INT8


def embedding(backbone: Backbone, size: int) -> Prefix:
    return Prefix(backbone, size, backbone.depth, "pooled")


def taught_part(folder: Path, checksums: Mapping[str, str]) -> Any:
    """All but the timings and remarks."""
    summary = read_json(folder / "summary.json")
    facts = [summary.get(key) for key in ("used", "networks", "size", "classes")]
    return [{name: checksums[name] for name in checksums if name != "summary.json"}, facts]


@dataclasses.dataclass(frozen=True)
class Teacher:
    """The run's pretrained networks, and the labels that the first of them gave the target."""

    folder: Path
    labels: Path | None = None  # in place of its own soft labels

    @classmethod
    def among(cls, inputs: Mapping[str, Path]) -> Self | None:
        """None where the run trains from scratch."""
        teacher = cls(inputs["teach"]) if "teach" in inputs else None
        return teacher if teacher and teacher.summary["used"] else None

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        return read_json(self.folder / "summary.json")

    @functools.cached_property
    def backbones(self) -> dict[str, Backbone]:
        """By the names of their folders, the teacher first."""
        return {
            key: backbones.load(self.folder / key, x["name"]) for key, x in self.summary["networks"].items()
        }

    @property
    def prefix(self) -> Prefix:
        """What made the embeddings."""
        return embedding(self.backbones["pretrained"], self.summary["size"])

    @property
    def int8(self) -> bool:
        """Whether training images passed it in INT8."""
        return self.summary.get("int8", False)

    def embeddings(self) -> dict[str, np.ndarray]:
        return {domain: np.load(self.folder / f"{domain}_embeddings.npy", "r") for domain in DOMAINS}

    def soft_labels(self, rows: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        """Probabilities of `classes` for these rows of the target. One that the teacher lacks gets 0."""
        own = {name: index for index, name in enumerate(self.summary["classes"])}
        soft = np.load(self.labels or self.folder / SOFT_LABELS, "r")[rows]
        return np.pad(soft, [(0, 0), (0, 1)])[:, [own.get(name, -1) for name in classes]].astype(np.float32)
