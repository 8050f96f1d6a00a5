"""From a supernet's logits to a cell, and to the rivals that meet it in the table."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from components.core.randomness import generator
from components.core.records import Architecture
from components.spaces import Found
from components.training.options import SEARCHED_RIVALS
from models.cells.genotype import Genotype
from models.cells.operations import COMPACT_SPACE, OPERATIONS, SKIP
from models.cells.published import PUBLISHED

_PUBLISHED = "adaptnas"
_MOST_DRAWS = 200  # a small space runs out of new cells

Rival = tuple[str, Genotype]  # where it comes from, and the cells


def derive(architecture: Architecture, max_skips: int, rivals: int | None, seed: int) -> list[Found]:
    if not architecture.searched:
        return []
    logits = np.array([architecture.normal, architecture.reduce])
    operations = architecture.operations
    found = ("search", Genotype.derive(logits[0], logits[1], operations, max_skips))
    others = of_a_search(logits, operations, max_skips, generator(seed, "derive/rivals"))
    return distinct(itertools.chain([found], others), 1 + (SEARCHED_RIVALS if rivals is None else rivals))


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


def distinct(rivals: Iterable[Rival], count: int) -> list[Found]:
    origins: dict[Genotype, str] = {}
    for origin, genotype in itertools.islice(rivals, _MOST_DRAWS + count):
        if len(origins) < count:
            origins.setdefault(genotype, origin)
    return [{"origin": origin, **genotype.to_dict()} for genotype, origin in origins.items()]
