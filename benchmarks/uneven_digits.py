"""The default against the source alone, on uneven parts of two data sets of digits.

    python -m benchmarks.uneven_digits --source=mnist.npz --target=usps.npz --workdir=DIR 49 02367 falling

A case is the digits that the target keeps, or one of:
  falling     the target's training classes fall from 10 to 1
  scarce      two of the target's training classes are a tenth as large as the others
  strangers   the source lacks two digits; they are scored against a target without them, too
  rare        the source's classes fall from 20 to 1; scored against --retrain_balance=0, too
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from components.core.files import read_json
from components.data.store import ranks
from pipeline.engine import child

# From a split's name and its labels to the images that are kept.
Keep = Callable[[str, np.ndarray], np.ndarray]

_FLAGS = {
    "preset": "demo",
    "genotype": "adaptnas",
    "target_labels": "none",
    "threads": 1,
    "stage": "ingest,derive,tune,retrain,evaluate",
}
_UNEVEN = {"falling": np.geomspace(1, 1 / 10, 10), "scarce": np.repeat([1, 1 / 10], [8, 2])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for flag in ("source", "target", "workdir"):
        parser.add_argument(f"--{flag}", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("cases", nargs="+")
    given = parser.parse_args()
    given.workdir.mkdir(parents=True, exist_ok=True)
    order = np.random.default_rng(given.seed).permutation(10)

    def part(domain: str, name: str, keep: Keep) -> dict[str, Path]:
        arrays, path = dict[str, Any](), given.workdir / f"{domain}-{name}-{given.seed}.npz"
        with np.load(getattr(given, domain)) as whole:
            for split in ("train", "test"):
                kept = keep(split, whole[f"y_{split}"].ravel())
                arrays |= {key: whole[key][kept] for key in (f"x_{split}", f"y_{split}")}
        np.savez(path, **arrays)
        return {domain: path}

    def run(name: str, **flags: Any) -> dict[str, Any]:
        folder = given.workdir / f"{name}-{given.seed}"
        values = _FLAGS | {"source": given.source, "target": given.target, "seed": given.seed} | flags
        with child.start(values | {"workdir": folder}) as process:
            if process.wait():
                raise SystemExit(f"The run in {folder} failed.")
        return read_json(folder / "evaluate/metrics.json")["target"]["per_class"]

    for case in given.cases:
        if case == "rare":
            rare = part("source", case, _shares(np.geomspace(1, 1 / 20, 10), order))
            scores = {
                "default": run(case, **rare),
                "unbalanced": run("unbalanced", **rare, retrain_balance=0),
            }
            digits = order[-3:]
        elif case == "strangers":
            digits = order[:8]
            lacking = part("source", "known", _only(digits))
            alone = run("known", **lacking, **part("target", "known", _only(digits)))
            scores = {"default": run(case, **lacking), "without them": alone}
        else:
            digits = np.array(list(case), int) if case.isdigit() else order
            target = part("target", case, _only(digits) if case.isdigit() else _shares(_UNEVEN[case], order))
            # This model never sees the target, so one run serves for every part.
            scores = {"default": run(case, **target), "source alone": run("none", retrain_adaptation="none")}
        figures = ", ".join(f"{name} {_accuracy(each, digits):.1%}" for name, each in scores.items())
        print(f"{case}, seed {given.seed}, on {''.join(map(str, sorted(digits)))}: {figures}", flush=True)


def _only(digits: np.ndarray) -> Keep:
    return lambda split, labels: np.isin(labels, digits)


def _shares(sizes: np.ndarray, order: np.ndarray) -> Keep:
    """The test split stays whole, so the rare classes count in full."""
    shares = sizes[np.argsort(order)]
    return lambda split, labels: (
        (split == "test") | (ranks(labels) < shares[labels] * np.bincount(labels).min())
    )


def _accuracy(per_class: dict[str, Any], digits: np.ndarray) -> float:
    scores = [per_class[str(digit)] for digit in digits]
    return float(np.average([each["recall"] for each in scores], weights=[each["count"] for each in scores]))


if __name__ == "__main__":
    main()
