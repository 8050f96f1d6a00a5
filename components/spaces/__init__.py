"""The search spaces: `cells`, the paper's, and `blocks`, the sub-networks of a pretrained backbone.

Each has `genotypes.py`, which derives without TensorFlow, and `space.py`. No stage asks which one it has.
"""

import importlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from components.core.records import Architecture, Searched
from components.core.stage import Context
from components.training.options import CellOptions, RetrainOptions
from models.spec import ModelSpec

if TYPE_CHECKING:
    from components.features.assets import Assets

RIVALS = "rivals.json"
LEARNED = "learned.npy"  # in `search`: the target's images whose labels are in weights that trials start from

Found = dict[str, Any]  # a genotype as JSON values, with its `origin`


class Space(Protocol):
    def search(self) -> tuple[Architecture, Searched]:
        """Trains the supernet. Returns the architecture, which `derive` reads, and the summary."""

    def candidates(self, genotypes: Sequence[Found]) -> list[ModelSpec]:
        """The rows of the table."""

    def ladders(self, fastest: ModelSpec) -> Iterator[list[ModelSpec]]:
        """For a budget that no row fits: lists of ever larger models, the most promising list first."""


def to_search(context: Context, assets: "Assets", stem: str) -> Space:
    """`stem` is the supernet's."""
    pretrained = (
        _on_a_backbone(context, assets) and stem == context.settings[CellOptions].cell_search == "auto"
    )
    return _module("blocks" if pretrained else "cells", "space").Space(context, assets)


def holding(context: Context, assets: "Assets", genotypes: Sequence[Found]) -> Space:
    pretrained = _on_a_backbone(context, assets) and not any("normal" in each for each in genotypes)
    return _module("blocks" if pretrained else "cells", "space").Space(context, assets)


def derive(architecture: Architecture, max_skips: int, rivals: int | None, seed: int) -> list[Found]:
    """The genotype that a search found, and then its rivals."""
    module = _module("cells" if architecture.normal else "blocks", "genotypes")
    return module.derive(architecture, max_skips, rivals, seed)


def genotypes_part(folder: Path, checksums: Mapping[str, str]) -> str | list[str]:
    """What `tune` reads of `derive`."""
    genotype = checksums["genotype.json"]
    return [genotype, checksums[RIVALS]] if RIVALS in checksums else genotype


def _on_a_backbone(context: Context, assets: "Assets") -> bool:
    return bool(assets.teacher) and context.settings[RetrainOptions].stem == "auto"


def _module(space: str, name: str) -> Any:
    return importlib.import_module(f"{__name__}.{space}.{name}")
