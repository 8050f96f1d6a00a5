"""The cells that meet the derived one in the selection."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from models.genotype import Genotype
from models.operations import COMPACT_SPACE, OPERATIONS, SKIP
from models.published import PUBLISHED

RIVALS = "rivals.json"
_PUBLISHED = "adaptnas"
_MOST_DRAWS = 200  # a small space runs out of new cells

Rival = tuple[str, Genotype]  # where it comes from, and the cells


def cells_part(folder: Path, checksums: Mapping[str, str]) -> str | list[str]:
    """What the selection reads of `derive`."""
    genotype = checksums["genotype.json"]
    return [genotype, checksums[RIVALS]] if RIVALS in checksums else genotype


def of_a_search(
    logits: np.ndarray, operations: Sequence[str], max_skips: int, rng: np.random.Generator
) -> Iterator[Rival]:
    """Chains and the supernet's other likely cells in turn, and once a published cell."""
    nodes = Genotype.derive(logits[0], logits[1], operations).nodes
    learned = [name for name in reversed(operations) if not OPERATIONS[name].parameter_free]
    published = PUBLISHED[_PUBLISHED]
    for index in itertools.count():
        if learned:
            yield "chain", chain(rng, nodes, learned[index % len(learned)], operations, max_skips)
        normal, reduce = logits + rng.gumbel(size=logits.shape) / 2
        yield "likely", Genotype.derive(normal, reduce, operations, max_skips)
        # Whoever narrows the space may have a device that lacks the other operations.
        if not index and (set(COMPACT_SPACE) <= set(operations) or published.operations <= set(operations)):
            yield "published", published


def chain(
    rng: np.random.Generator, nodes: int, convolution: str, operations: Sequence[str], max_skips: int
) -> Genotype:
    """A random cell in which each node convolves the one before, and adds an earlier one at little cost."""
    pools = [name for name in operations if OPERATIONS[name].pooling]

    def cell(skips: int) -> tuple[tuple[str, int], ...]:
        edges = []
        for node in range(nodes):
            side = SKIP if node < skips and SKIP in operations else str(rng.choice(pools or [convolution]))
            edges += [(side, int(rng.integers(node + 1))), (convolution, node + 1)]
        return tuple(edges)

    return Genotype(cell(max_skips), cell(0))  # a skip that reduces is slower than a convolution


def drawn(draw: Callable[[], Genotype]) -> Iterator[Rival]:
    return (("random", draw()) for _ in itertools.count())


def first_new(rivals: Iterable[Rival], derived: Genotype, count: int) -> list[Rival]:
    origins: dict[Genotype, str] = {}
    for origin, genotype in itertools.islice(rivals, _MOST_DRAWS + count):
        if len(origins) < count and genotype != derived:
            origins.setdefault(genotype, origin)
    return [(origin, genotype) for genotype, origin in origins.items()]
