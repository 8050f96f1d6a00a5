"""Whether a search said anything: whether it learned, moved, and did not collapse."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import entr, softmax

from components.quality.metrics import wilson_interval
from components.spaces.cells.problem import SearchProblem
from models.cells.genotype import KINDS, Genotype
from models.cells.operations import OPERATIONS
from models.cells.supernet import FIRST_SPREAD
from models.spec import NetworkSpec

_LEAST_LEAD = 1.2  # of an edge's best operation over a uniform draw, on average
_LEAST_SPREAD = 2  # of the logits, over what gradients of pure noise would leave
_COLLAPSED_SHARE = 0.85


def describe(logits: np.ndarray, operations: Sequence[str]) -> dict[str, Any]:
    """For logits of shape [kinds of cell, edges, operations]. An entropy of 1 is a uniform draw."""
    probabilities = softmax(logits.astype(np.float64), axis=-1)
    return {
        "entropy": float(entr(probabilities).sum(-1).mean() / np.log(len(operations))),
        "parameter_free_share": _parameter_free_share(logits, operations),
        "operations": {
            kind: dict(zip(operations, cell.mean(0).round(5).tolist(), strict=True))
            for kind, cell in zip(KINDS, probabilities, strict=True)
        },
    }


def _parameter_free_share(logits: np.ndarray, operations: Sequence[str]) -> float:
    """Of the derived cells. `none` wins most edges of a long search, and no cell has it."""
    genotype = Genotype.derive(logits[0], logits[1], operations)
    return statistics.fmean(OPERATIONS[name].parameter_free for name, _ in genotype.normal + genotype.reduce)


def learning_warnings(curves: Sequence[dict[str, Any]], problem: SearchProblem, batch_size: int) -> list[str]:
    """Tells a search from one on noise, by the held-out images of the last third of its steps."""
    steps = problem.length.steps
    late = [line for line in curves if 3 * line["step"] > 2 * steps and "validation_accuracy" in line]
    accuracy = statistics.fmean([line["validation_accuracy"] for line in late] or [0])
    images = min(len(problem.architecture_half[problem.judged]), math.ceil(steps / 3) * batch_size)
    if wilson_interval(accuracy * images, images)[0] <= problem.chance:
        return [
            f"The supernet learned nothing: it gets {accuracy:.0%} of held-out images right, where "
            f"one answer for all gets {problem.chance:.0%}. Check the labels, or search for longer."
        ]
    return []


def warnings(
    logits: np.ndarray, operations: Sequence[str], spec: NetworkSpec, rate: float, steps: int
) -> list[str]:
    """After so many `steps` of the architecture, at this learning rate."""
    if len(spec.reduction_cells) == spec.cells:
        return [
            "Every cell of the supernet reduces, so the normal cell is a random one. Raise --search_cells."
        ]
    best, uniform = softmax(logits, axis=-1).max(-1).mean(), 1 / len(operations)
    # At the paper's rate even a clear preference is slight, so it is also held against Adam's random walk.
    noise = math.hypot(FIRST_SPREAD, rate * steps**0.5)
    if best < _LEAST_LEAD * uniform and logits.std(-1).mean() < _LEAST_SPREAD * noise:
        return [
            f"The architecture barely moved: an edge's best operation has probability {best:.3f}, against "
            f"{uniform:.3f} at the start, so the cell is close to a random one. "
            "Raise --search_architecture_rate or search for longer."
        ]
    share = _parameter_free_share(logits, operations)
    if share >= _COLLAPSED_SHARE and not all(OPERATIONS[name].parameter_free for name in operations):
        return [
            f"The architecture collapsed: {share:.0%} of the cells' operations have no parameters. "
            "Raise --search_warmup or --search_beta_decay."
        ]
    return []
