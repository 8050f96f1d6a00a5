"""The size and shape of a network, apart from its cells."""

import dataclasses

STEM_STRIDES = {"small": 1, "medium": 2, "large": 8}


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
        features: the channels of a pretrained stem's map, which the network then reads in place of an image.
            `image_size` is that map's, and there may be no cells. By default one cell, halfway, reduces.
    """

    image_size: int | tuple[int, int]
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
        size, depth = self.image_size, self.features or 3
        return (size, size, depth) if isinstance(size, int) else (size[0], size[1], depth)

    @property
    def reduction_cells(self) -> tuple[int, ...]:
        if self.features and self.reductions is None:
            return (self.cells // 2,) if self.cells else ()
        chosen = (self.cells // 3, 2 * self.cells // 3) if self.reductions is None else self.reductions
        return tuple(sorted(set(chosen)))

    def cell_channels(self, index: int) -> int:
        return self.channels * 2 ** sum(cell <= index for cell in self.reduction_cells)


def stem_for(image_size: int) -> str:
    """The stem that leaves the first cell a map small enough for a CPU."""
    return "small" if image_size < 24 else "medium" if image_size <= 64 else "large"
