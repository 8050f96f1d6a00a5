"""Reads what teach wrote."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from components.core.files import read_json
from components.data.store import DOMAINS, Dataset
from models.pretrained.network import Pretrained, Stem

_FLAGS = ("pretrained", "pretrained_stem")
_FEWEST_FOR_INT8 = 500  # training images; on fewer, quantizing costs about what it saves


def repays_int8(data: Dataset) -> bool:
    counts = [len(data.subset(domain, "train")) for domain in DOMAINS]
    return all(counts) and sum(counts) >= _FEWEST_FOR_INT8


def taught_part(folder: Path, checksums: Mapping[str, str]) -> Any:
    """All but the timings and remarks."""
    summary = read_json(folder / "summary.json")
    facts = [summary.get(key) for key in ("used", "networks", "size", "classes")]
    return [{name: checksums[name] for name in checksums if name != "summary.json"}, facts]


@dataclasses.dataclass(frozen=True)
class Teacher:
    """The run's pretrained networks, and the labels that the first of them gave the target."""

    folder: Path

    @classmethod
    def among(cls, inputs: Mapping[str, Path]) -> Self | None:
        """None where the run trains from scratch."""
        teacher = cls(inputs["teach"]) if "teach" in inputs else None
        return teacher if teacher and teacher.summary["used"] else None

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        return read_json(self.folder / "summary.json")

    @functools.cached_property
    def networks(self) -> dict[str, Pretrained]:
        """By the flag that names each."""
        named = self.summary["networks"]
        return {flag: Pretrained(self.folder / flag, named[flag]["name"]) for flag in _FLAGS if flag in named}

    @property
    def stem(self) -> Stem:
        """What made the embeddings."""
        network = self.networks["pretrained"]
        return Stem(network, network.depth, self.summary["size"], pooled=True)

    @property
    def int8(self) -> bool:
        """Whether training images passed it in INT8."""
        return self.summary.get("int8", False)

    def stem_from(self, record: Mapping[str, Any]) -> Stem:
        return Stem(self.networks[record["network"]], record["cut"], record["size"], record["pooled"])

    @property
    def finished(self) -> bool:
        """False for what a dry run leaves in its place."""
        return (self.folder / "soft_labels.npy").exists()

    def embeddings(self) -> dict[str, np.ndarray]:
        return {domain: np.load(self.folder / f"{domain}_embeddings.npy", "r") for domain in DOMAINS}

    def soft_labels(self, rows: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        """Probabilities of `classes` for these rows of the target. One that the teacher lacks gets 0."""
        own = {name: index for index, name in enumerate(self.summary["classes"])}
        soft = (
            np.load(self.folder / "soft_labels.npy", "r")[rows]
            if self.finished
            else np.ones((len(rows), len(own)))
        )
        return np.pad(soft, [(0, 0), (0, 1)])[:, [own.get(name, -1) for name in classes]].astype(np.float32)
