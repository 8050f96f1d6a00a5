"""How often simulated test labels give `ship`, for a user who looks after every one and stops at the first.

python -m benchmarks.verdicts [--bar=0.8] [--labels=2000] [--trials=100000]
"""

import argparse
import bisect

import numpy as np

from components.core.text import table
from components.quality.proof import Tally


def first_proofs(accuracy: float, bar: float, labels: int, trials: int) -> np.ndarray:
    """For each trial, the count of labels that first proves the bar, or infinity."""
    rng, right, found = np.random.default_rng(0), np.zeros(trials, int), np.full(trials, np.inf)
    for count in range(1, labels + 1):
        right += rng.random(trials) < accuracy
        least = bisect.bisect(range(count + 1), False, key=lambda x: Tally(x, count, count).proves(bar))
        found[(right >= least) & (found > count)] = count
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--bar", type=float, default=0.8)
    parser.add_argument("--labels", type=int, default=2000)
    parser.add_argument("--trials", type=int, default=100_000)
    given = parser.parse_args()
    counts = [x for x in (20, 50, 100) if x < given.labels] + [given.labels]
    rows = [("accuracy", *(f"by {x:,} labels" for x in counts))]
    for accuracy in (
        given.bar - 0.1,
        given.bar - 0.001,
        *(1 - (1 - given.bar) * x for x in (0.5, 0.25, 0.1)),
    ):
        found = first_proofs(accuracy, given.bar, given.labels, given.trials)
        rows.append((f"{accuracy:.1%}", *(f"{np.mean(found <= x):.1%}" for x in counts)))
    print(table(rows))


if __name__ == "__main__":
    main()
