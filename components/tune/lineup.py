"""The networks on pretrained stems that are worth a trial, each with its size and measured latency."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from models.pretrained.network import Pretrained, Stem

# Cells and channels, the largest first.
_HEADS = ((2, 64), (1, 64), (2, 32), (1, 32), (1, 16))
_HEADS_TRIED = 2
_LARGEST_MAPPED = 168  # px; maps grow with the square of it, and so does a step on them
_LARGEST_UNLIMITED = 128


@dataclasses.dataclass(frozen=True)
class Contestant:
    stem: Stem
    cells: int = 0
    channels: int = 0

    def choice(self) -> dict[str, Any]:
        """As in `tune/choice.json`."""
        width = {"retrain_channels": self.channels} if self.cells else {}
        return {"stem": self.stem.to_dict(), "retrain_cells": self.cells, **width}

    def __str__(self) -> str:
        cells = f"{self.cells} cell{'s' * (self.cells > 1)} of {self.channels} channels"
        return f"{self.stem} with {cells if self.cells else 'no cells'}"


@dataclasses.dataclass(frozen=True)
class Limits:
    sizes: Sequence[int]
    cells: int | None = None
    channels: int | None = None
    budgeted: bool = False


def lineup(
    networks: Sequence[Pretrained], limits: Limits, fits: Callable[[Contestant], bool]
) -> list[Contestant]:
    """The teacher comes first among `networks`, and the cells were searched on the last.

    Of networks that differ only in size, the larger is nearly always the more accurate, so each kind enters
    at the largest size that fits. Shallow cuts enter only where too few deeper ones fit.
    """
    fits, found = functools.cache(fits), list[Contestant]()

    def largest(kind: Contestant, most: float) -> Contestant | None:
        sizes = [size for size in limits.sizes if size <= most] or limits.sizes[:1]
        growing = [dataclasses.replace(kind, stem=dataclasses.replace(kind.stem, size=s)) for s in sizes]
        return [None, *itertools.takewhile(fits, growing)][-1] if limits.budgeted else growing[-1]

    for network in networks:
        is_teacher, has_cells, cuts = network is networks[0], network is networks[-1], 0
        for cut in network.cuts:
            whole = cut == network.depth
            most = _LARGEST_MAPPED if limits.budgeted or whole else _LARGEST_UNLIMITED
            bare = largest(
                Contestant(Stem(network, cut, 0, pooled=True)), math.inf if is_teacher and whole else most
            )
            if bare is None:
                continue
            found.append(bare)
            if whole and is_teacher:  # it often does as well on a smaller image
                smaller = [
                    size for size in limits.sizes if size < bare.stem.size and size != _LARGEST_UNLIMITED
                ]
                found += [Contestant(dataclasses.replace(bare.stem, size=size)) for size in smaller[-2:]]
            if has_cells and (not whole or len(network.cuts) == 1):
                kinds = (Contestant(Stem(network, cut, 0), *head) for head in _heads(limits))
                found += _with_cells(largest(kind, bare.stem.size) for kind in kinds)
            cuts += 1
            if cuts == 2 or (bare.stem.size == limits.sizes[-1] and not has_cells):
                break
    return [each for each in dict.fromkeys(found) if fits(each)]


def _heads(limits: Limits) -> list[tuple[int, int]]:
    """The largest is for filling a budget."""
    heads = _HEADS if limits.budgeted else _HEADS[1:]
    cut = (
        (min(cells, limits.cells or cells), min(width, limits.channels or width)) for cells, width in heads
    )
    return list(dict.fromkeys(cut))


def _with_cells(entrants: Iterator[Contestant | None]) -> list[Contestant]:
    """The largest heads on the largest images, and their stems without cells to compare with."""
    fitting = sorted(filter(None, entrants), key=lambda each: -each.stem.size)
    chosen = fitting[:_HEADS_TRIED]
    chosen += [each for each in fitting[_HEADS_TRIED:] if each.stem.size < chosen[0].stem.size][:1]
    return [*chosen, *(Contestant(dataclasses.replace(each.stem, pooled=True)) for each in chosen)]
