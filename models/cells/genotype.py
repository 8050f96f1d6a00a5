"""A genotype: the two cells as small data, and the only link between search and retraining."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from models.cells.operations import DARTS_SPACE, NONE, OPERATIONS, SKIP

# Two (operation, input) pairs for each node. Inputs 0 and 1 are the two previous cells; 2 is the first node.
Cell = tuple[tuple[str, int], ...]
KINDS = ("normal", "reduce")


def candidate_edges(nodes: int) -> list[tuple[int, int]]:
    """Every (node, input) of a cell, in the order of the architecture's rows."""
    return [(node, source) for node in range(nodes) for source in range(node + 2)]


@dataclasses.dataclass(frozen=True)
class Genotype:
    """The normal cell and the reduction cell."""

    normal: Cell
    reduce: Cell

    def __post_init__(self) -> None:
        for kind in KINDS:
            object.__setattr__(self, kind, _checked(kind, getattr(self, kind)))

    @classmethod
    def from_dict(cls, data: Any) -> Self:
        if not isinstance(data, dict) or not all(kind in data for kind in KINDS):
            raise ValueError("A genotype is an object with the keys `normal` and `reduce`.")
        for kind in KINDS:
            genotype_nodes = range(2, 2 + len(_checked(kind, data[kind])) // 2)
            # DARTS's own format names the nodes to concatenate; ignoring it would build another network.
            if data.get(f"{kind}_concat", list(genotype_nodes)) != list(genotype_nodes):
                raise ValueError(f"`{kind}_concat` must list every node: a cell's output joins them all.")
        return cls(data["normal"], data["reduce"])

    def to_dict(self) -> dict[str, list[list[Any]]]:
        return {kind: [list(edge) for edge in getattr(self, kind)] for kind in KINDS}

    @classmethod
    def derive(
        cls, normal: np.ndarray, reduce: np.ndarray, operations: Sequence[str], max_skips: int | None = None
    ) -> Self:
        """DARTS's rule on logits of shape [edges, operations]. `max_skips` caps the normal cell's skips."""
        return cls(_derive(normal, operations, max_skips), _derive(reduce, operations, None))

    @classmethod
    def random(
        cls,
        rng: np.random.Generator,
        nodes: int = 4,
        max_skips: int | None = None,
        operations: Sequence[str] = DARTS_SPACE,
    ) -> Self:
        """Uniform inputs and operations, under the same cap as a searched cell."""
        operations = [name for name in operations if name != NONE]
        normal, reduce = rng.normal(size=(2, len(candidate_edges(nodes)), len(operations)))
        return cls.derive(normal, reduce, operations, max_skips)

    @property
    def nodes(self) -> int:
        return max(len(self.normal), len(self.reduce)) // 2

    @property
    def operations(self) -> set[str]:
        return {name for name, _ in self.normal + self.reduce}


def _checked(kind: str, cell: Any) -> Cell:
    if not isinstance(cell, list | tuple) or not cell or len(cell) % 2:
        raise ValueError(f"`{kind}` must list two [operation, input] pairs for each node; got {cell!r}.")
    names = [name for name in OPERATIONS if name != NONE]
    for index, edge in enumerate(cell):
        if not isinstance(edge, list | tuple) or len(edge) != 2:
            raise ValueError(f"`{kind}`[{index}] must be an [operation, input] pair; got {edge!r}.")
        if edge[0] not in names:
            raise ValueError(f"`{kind}`[{index}] must name one of {', '.join(names)}; got {edge[0]!r}.")
        if type(edge[1]) is not int or not 0 <= edge[1] <= index // 2 + 1:
            raise ValueError(
                f"`{kind}`[{index}] must read an input from 0 to {index // 2 + 1}; got {edge[1]!r}."
            )
    return tuple((name, source) for name, source in cell)


def _derive(logits: np.ndarray, operations: Sequence[str], max_skips: int | None) -> Cell:
    logits = np.asarray(logits, np.float64)
    scores = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    scores[:, [name == NONE for name in operations]] = -np.inf
    nodes = next(n for n in range(1, len(scores) + 1) if len(candidate_edges(n)) >= len(scores))
    edges = candidate_edges(nodes)
    while True:
        best, strength = scores.argmax(axis=1), scores.max(axis=1)
        kept = []
        for node in range(nodes):
            rivals = [row for row, edge in enumerate(edges) if edge[0] == node]
            kept += sorted(sorted(rivals, key=lambda row: -strength[row])[:2])
        skips = [row for row in kept if operations[best[row]] == SKIP]
        if max_skips is None or len(skips) <= max_skips or set(operations) <= {NONE, SKIP}:
            return tuple((operations[best[row]], edges[row][1]) for row in kept)
        # The weakest skip gives way, to its edge's next operation or to another edge.
        weakest = min(skips, key=lambda row: strength[row])
        scores[weakest, best[weakest]] = -np.inf
