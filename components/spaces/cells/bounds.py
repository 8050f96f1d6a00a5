"""The terms of the paper's bounds on the target's error: Theorem 2 and Corollary 4."""

import math
from collections.abc import Sequence
from typing import Any

_CAVEAT = "The distance is a probe's estimate, the VC dimension is assumed, and λ is unknown and left out."


def validation_term(samples: int, dimension: int, delta: float) -> float:
    """c(m). The supplement's Eq. 10 drops the leading 2, without which it does not bound Eq. 9."""
    capacity = dimension * math.log(samples) - math.log(delta)
    return 2 * capacity / (3 * samples) + math.sqrt(2 * capacity / samples)


def distance_term(samples: int, dimension: int, delta: float) -> float:
    """u(m′): the price of estimating the distance from `samples` images of each domain."""
    return 4 * math.sqrt((dimension * math.log(2 * samples) + math.log(4 / delta)) / samples)


def bound(
    parts: Sequence[tuple[float, float, int]], distance: float, unlabeled: int, dimension: int, delta: float
) -> dict[str, Any]:
    """`parts` are each domain's weight, error and labeled images. The source's is first, or alone."""
    samples, alpha = sum(count for _, _, count in parts), parts[0][0]
    spread = sum(weight * samples / count for weight, _, count in parts)
    terms = {
        "validation error": sum(weight * error for weight, error, _ in parts),
        "validation sample size": spread * validation_term(samples, dimension, delta),
        "domain distance": alpha * distance / 2,
        "distance sample size": alpha * distance_term(unlabeled, dimension, delta),
    }
    name, total = "Corollary 4" if parts[1:] else "Theorem 2", sum(terms.values())
    return {"name": name, "terms": terms, "total": total, "vacuous": total >= 1, "note": _CAVEAT}
