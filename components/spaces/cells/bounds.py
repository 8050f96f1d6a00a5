"""The terms of the paper's bounds on the target's error: Theorem 2 and Corollary 4."""

import math
from typing import Any

_CAVEAT = "The distance is a probe's estimate, the VC dimension is assumed, and λ is unknown and left out."


def validation_term(samples: int, dimension: int, delta: float) -> float:
    """c(m). The supplement's Eq. 10 drops the leading 2, without which it does not bound Eq. 9."""
    capacity = dimension * math.log(samples) - math.log(delta)
    return 2 * capacity / (3 * samples) + math.sqrt(2 * capacity / samples)


def distance_term(samples: int, dimension: int, delta: float) -> float:
    """u(m′): the price of estimating the distance from `samples` images of each domain."""
    return 4 * math.sqrt((dimension * math.log(2 * samples) + math.log(4 / delta)) / samples)


def theorem_2(
    error: float, distance: float, samples: int, unlabeled: int, dimension: int, delta: float
) -> dict[str, Any]:
    terms = {
        "validation error": error,
        "validation sample size": validation_term(samples, dimension, delta),
        "domain distance": distance / 2,
        "distance sample size": distance_term(unlabeled, dimension, delta),
    }
    return _bound("Theorem 2", terms)


def corollary_4(
    error: float,
    distance: float,
    samples: int,
    unlabeled: int,
    dimension: int,
    delta: float,
    alpha: float,
    beta: float,
) -> dict[str, Any]:
    """`error` is α times the source's plus 1 - α times the target's; β is the source's share of samples."""
    terms = {
        "validation error": error,
        "validation sample size": (alpha / beta + (1 - alpha) / (1 - beta))
        * validation_term(samples, dimension, delta),
        "domain distance": alpha * distance / 2,
        "distance sample size": alpha * distance_term(unlabeled, dimension, delta),
    }
    return _bound("Corollary 4", terms)


def _bound(name: str, terms: dict[str, float]) -> dict[str, Any]:
    total = sum(terms.values())
    return {"name": name, "terms": terms, "total": total, "vacuous": total >= 1, "note": _CAVEAT}
