"""Whether a search said anything: how far the architecture moved, and whether it collapsed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import entr, softmax

from models.genotype import KINDS, Genotype
from models.operations import OPERATIONS
from models.spec import NetworkSpec

_LEAST_LEAD = 1.2  # of an edge's best operation over a uniform draw, on average
_COLLAPSED_SHARE = 0.85


def describe(logits: np.ndarray, operations: Sequence[str]) -> dict[str, Any]:
    """For logits of shape [kinds of cell, edges, operations]. An entropy of 1 is a uniform draw."""
    probabilities = softmax(logits.astype(np.float64), axis=-1)
    free = np.array([OPERATIONS[name].parameter_free for name in operations])
    return {
        "entropy": float(entr(probabilities).sum(-1).mean() / np.log(len(operations))),
        "parameter_free_share": float(free[logits.argmax(-1)].mean()),
        "operations": {
            kind: dict(zip(operations, cell.mean(0).round(5).tolist(), strict=True))
            for kind, cell in zip(KINDS, probabilities, strict=True)
        },
    }


def warnings(logits: np.ndarray, operations: Sequence[str], spec: NetworkSpec) -> list[str]:
    if len(spec.reduction_cells) == spec.cells:
        return [
            "Every cell of the supernet reduces, so the normal cell is a random one. Raise --search_cells."
        ]
    best, uniform = softmax(logits, axis=-1).max(-1).mean(), 1 / len(operations)
    if best < _LEAST_LEAD * uniform:
        return [
            f"The architecture barely moved: an edge's best operation has probability {best:.3f}, against "
            f"{uniform:.3f} at the start, so the cell is close to a random one. "
            "Raise --search_architecture_rate or search for longer."
        ]
    # Judged by the edges that are kept: `none` rightly wins many of the others.
    genotype = Genotype.derive(logits[0], logits[1], operations)
    share = np.mean([OPERATIONS[name].parameter_free for name, _ in genotype.normal + genotype.reduce])
    if share >= _COLLAPSED_SHARE and not all(OPERATIONS[name].parameter_free for name in operations):
        return [
            f"The architecture collapsed: {share:.0%} of the cells' operations have no parameters. "
            "Raise --search_warmup or --search_beta_decay."
        ]
    return []
