"""Names a model, and the frame of what is learned in it. No TensorFlow here."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, Self

from models.backbones import Backbone
from models.backbones.backbone import Size, input_shape
from models.cells.genotype import Genotype

STEM_STRIDES = {"small": 1, "medium": 2, "large": 8}


@dataclasses.dataclass(frozen=True)
class Cells:
    genotype: Genotype
    count: int
    channels: int

    def __post_init__(self) -> None:
        if not (type(self.count) is type(self.channels) is int and self.count >= 1 and self.channels >= 2):
            raise ValueError(
                f"Expected 1 cell or more, of 2 channels or more; got {self.count, self.channels}."
            )

    def __str__(self) -> str:
        return f"{self.count} cell{'s' * (self.count > 1)} of {self.channels} channels"


@dataclasses.dataclass(frozen=True)
class Prefix:
    """The frozen start of a model: a backbone's first `stop` parts. `ending` is as in `Backbone.layers`."""

    backbone: Backbone
    size: Size
    stop: int
    ending: str | None

    @classmethod
    def whole(cls, backbone: Backbone, size: Size) -> Self:
        """What gives an image's embedding."""
        return cls(backbone, size, backbone.depth, "pooled")

    @property
    def multiply_adds(self) -> float:
        side = math.isqrt(math.prod(input_shape(self.size)[:2]))
        return self.backbone.multiply_adds(side, 0, self.stop)


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """Which model is trained.

    Attributes:
        size: of its input.
        backbone: None for a model from scratch, whose cells stand on a learned stem.
        cut: how many of the backbone's parts are kept.
        trainable_from: the first of those that is fine-tuned; with `cut`, all are frozen.
        cells: None for a linear head on the backbone's pooled features.
    """

    size: Size
    backbone: Backbone | None = None
    cut: int = 0
    trainable_from: int = 0
    cells: Cells | None = None

    def __post_init__(self) -> None:
        depth = self.backbone.depth if self.backbone else 0
        numbers = (*input_shape(self.size)[:2], self.cut, self.trainable_from)
        if any(type(each) is not int for each in numbers) or min(numbers[:2]) < 1:
            raise ValueError(f"`size`, `cut` and `trainable_from` must be whole numbers; got {numbers}.")
        if not (min(1, depth) <= self.cut <= depth and 0 <= self.trainable_from <= self.cut):
            raise ValueError(f"Expected `trainable_from` <= `cut` <= {depth}; got {numbers[:1:-1]}.")
        if not (self.backbone or self.cells):
            raise ValueError("A model needs a `backbone` or `cells`.")

    @classmethod
    def probe(cls, backbone: Backbone, size: Size, cut: int | None = None) -> Self:
        """A linear head on the frozen backbone."""
        return cls(size, backbone, cut or backbone.depth, cut or backbone.depth)

    @property
    def tuned(self) -> bool:
        return self.trainable_from < self.cut

    @property
    def prefix(self) -> Prefix | None:
        """None for a model that learns from its first layer on."""
        ending = None if self.tuned else "map" if self.cells else "pooled"
        if not (self.backbone and self.trainable_from):
            return None
        return Prefix(self.backbone, self.size, self.trainable_from, ending)

    @property
    def backbone_work(self) -> float:
        """The multiply-adds of its backbone, roughly."""
        return Prefix(self.backbone, self.size, self.cut, None).multiply_adds if self.backbone else 0

    @property
    def backbone_title(self) -> str:
        assert self.backbone, "a model from scratch has none"
        network, skipped = self.backbone, len(self.backbone.skipped)
        cut = f", {self.cut} of {network.depth} {network.parts}" * (self.cut < network.depth)
        left_out = f", {skipped} block{'s' * (skipped > 1)} left out" * bool(skipped)
        size = "{}x{}".format(*self.size) if isinstance(self.size, tuple) else self.size
        return f"{PurePath(network.name).name.partition('@')[0]} at {size} px{cut}{left_out}"

    def __str__(self) -> str:
        if not self.backbone:
            return f"{self.cells}, from scratch"
        frozen = f", {self.trainable_from} frozen" if self.tuned else ", frozen"
        cells = f", with {self.cells}" if self.cells else ""
        return self.backbone_title + frozen * bool(self.trainable_from) + cells

    def to_dict(self) -> dict[str, Any]:
        cells = self.cells and vars(self.cells) | {"genotype": self.cells.genotype.to_dict()}
        skipped = {"skipped": list(self.backbone.skipped)} if self.backbone and self.backbone.skipped else {}
        size = list(self.size) if isinstance(self.size, tuple) else self.size
        key = self.backbone and self.backbone.key
        return vars(self) | {"size": size, "backbone": key, "cells": cells} | skipped

    @classmethod
    def from_dict(cls, values: Mapping[str, Any], backbones: Mapping[str, Backbone]) -> Self:
        name, cells = values["backbone"], values["cells"]
        if name is not None and name not in backbones:
            raise ValueError(f"`backbone` must be null or one of {list(backbones)}; got {name!r}.")
        cells = cells and Cells(Genotype.from_dict(cells["genotype"]), cells["count"], cells["channels"])
        backbone = backbones[name].without(values.get("skipped", ())) if name else None
        size = tuple(values["size"]) if isinstance(values["size"], list) else values["size"]
        return cls(size, backbone, values["cut"], values["trainable_from"], cells or None)


def genotype_of(model: Mapping[str, Any]) -> dict[str, Any] | None:
    """Of a `ModelSpec` as a dictionary: its cells, or its sub-network. A head on a frozen one has none."""
    if model["cells"]:
        return model["cells"]["genotype"]
    own = {key: model[key] for key in ("backbone", "size", "cut")} | {"skipped": model.get("skipped", [])}
    return own if model["trainable_from"] < model["cut"] else None


def checked_sub_network(genotype: Mapping[str, Any]) -> dict[str, Any]:
    """As far as that goes without its backbone."""
    found: dict[str, Any] = {"skipped": [], **genotype}
    pair = isinstance(found.get("size"), list) and list(map(type, found["size"])) == [int, int]
    kinds = {"backbone": str, "size": list if pair else int, "cut": int, "skipped": list}
    if any(type(found.get(key)) is not kind for key, kind in kinds.items()):
        raise ValueError(
            "a sub-network has a `backbone`, a whole `size` and `cut`, and a list of `skipped` blocks."
        )
    return {key: found[key] for key in kinds}


@dataclasses.dataclass(frozen=True)
class NetworkSpec:
    """A network's frame.

    Attributes:
        image_size: the input's side, or its (height, width).
        classes: the number of outputs.
        cells: the number of cells.
        channels: the channels of a node in the first cell; each reduction doubles them.
        stem: `small` keeps the image's size, `medium` halves it and `large` divides it by 8.
        reductions: the reduction cells, counted from 0; by default at one and two thirds of the depth.
        standardize: scale each image by its own mean and deviation, in place of fixed ones.
        auxiliary_width: the auxiliary head's first width (128 in the paper), or 0 for no such head.
        features: the channels of a backbone's map, which the network then reads in place of an image.
            `image_size` is that map's, and there may be no cells. By default one cell, halfway, reduces.
    """

    image_size: Size
    classes: int
    cells: int = 5
    channels: int = 16
    stem: str = "small"
    reductions: tuple[int, ...] | None = None
    standardize: bool = False
    auxiliary_width: int = 0
    features: int = 0

    def __post_init__(self) -> None:
        fewest = {"classes": 2, "cells": 0 if self.features else 1, "channels": 2, "auxiliary_width": 0}
        for name, least in fewest.items():
            if getattr(self, name) < least:
                raise ValueError(f"`{name}` must be at least {least}; got {getattr(self, name)}.")
        if self.stem not in STEM_STRIDES:
            raise ValueError(f"`stem` must be one of {', '.join(STEM_STRIDES)}; got {self.stem!r}.")
        if not all(0 <= cell < self.cells for cell in self.reduction_cells):
            raise ValueError(f"`reductions` must be cells from 0 to {self.cells - 1}; got {self.reductions}.")
        least = STEM_STRIDES[self.stem] * 2 ** len(self.reduction_cells)
        if not self.features and min(self.input_shape[:2]) < least:
            raise ValueError(
                f"The image size {self.image_size} is too small: the {self.stem} stem and "
                f"{len(self.reduction_cells)} reductions need at least {least} pixels."
            )

    @property
    def input_shape(self) -> tuple[int, int, int]:
        return *input_shape(self.image_size)[:2], self.features or 3

    @property
    def reduction_cells(self) -> tuple[int, ...]:
        if self.features and self.reductions is None:
            return (self.cells // 2,) if self.cells else ()
        chosen = (self.cells // 3, 2 * self.cells // 3) if self.reductions is None else self.reductions
        return tuple(sorted(set(chosen)))

    def of(self, model: ModelSpec, shape: tuple[int, ...]) -> "NetworkSpec":
        """This frame with the model's cells, on its backbone's map of this shape if it has one."""
        count, channels = (model.cells.count, model.cells.channels) if model.cells else (0, self.channels)
        if not model.backbone:
            return dataclasses.replace(self, cells=count, channels=channels)
        kept = self.reductions and tuple(cell for cell in self.reductions if cell < count)
        return NetworkSpec(
            (shape[0], shape[1]), self.classes, count, channels, reductions=kept, features=shape[-1]
        )

    def cell_channels(self, index: int) -> int:
        return self.channels * 2 ** sum(cell <= index for cell in self.reduction_cells)


def stem_for(side: float) -> str:
    """The stem that leaves the first cell a map small enough for a CPU."""
    return "small" if side < 24 else "medium" if side <= 64 else "large"
