"""From the scored paths of a supernet to a few along the curve of accuracy against cost."""

import numpy as np

from components.core.records import Architecture
from components.spaces import Found
from components.training.options import SEARCHED_RIVALS

ROWS = 1 + SEARCHED_RIVALS


def derive(architecture: Architecture, max_skips: int, rivals: int | None, seed: int) -> list[Found]:
    """The best path in each band of cost, the best of all first."""
    paths = sorted(architecture.paths, key=lambda path: (path.loss, path.multiply_adds))
    kept = first_of_each_band([path.multiply_adds for path in paths], ROWS if rivals is None else 1 + rivals)
    return [{"origin": "search", **paths[at].genotype} for at in kept]


def first_of_each_band(costs: list[float], count: int) -> list[int]:
    """Indices, in order. The bands lie at equal ratios, and an empty one gives its place to the next best."""
    if not costs:
        return []
    bands = np.abs(np.log(costs)[:, None] - np.log(np.geomspace(min(costs), max(costs), count))).argmin(1)
    firsts = np.unique(bands, return_index=True)[1].tolist()
    return sorted(list(dict.fromkeys([*firsts, *range(len(costs))]))[:count])
