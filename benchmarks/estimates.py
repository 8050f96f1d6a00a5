"""Fits the estimate for models from scratch, and judges it, the verdict and the calibration.

    python -m benchmarks.estimates RUN [RUN ...]

Each RUN is named <source>-<target>-<anything>, hid its target labels and went as far as `evaluate`. Constants
are fitted to validation accuracies. A run is judged on its test split, by constants from runs that share
its pair in neither direction.
"""

import argparse
import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self, get_args, get_type_hints

import numpy as np
from scipy.optimize import least_squares
from scipy.special import logit

from components.assessment import calibration, estimate, verdict
from components.assessment.signs import Signs
from components.assessment.stored import Stored
from components.core.files import read_json
from components.core.text import table
from components.data.store import Dataset

_COVERED = 0.85  # of the fitted runs; the sides of a range are not alike, so it holds more
_RIDGE = 0.01


@dataclasses.dataclass(frozen=True)
class Run:
    name: str
    signs: Signs
    evidence: verdict.Evidence
    stored: Stored
    validation: float
    test: float

    @classmethod
    def read(cls, folder: Path) -> Self:
        found, metrics = (read_json(folder / "evaluate" / name) for name in (verdict.FILE, "metrics.json"))
        stored = Stored(folder / "evaluate", Dataset(folder / "ingest"), tuple(metrics["classes"]))
        signs, evidence = signs_and_evidence(found)
        scores = (each["target"]["accuracy"] for each in (metrics["validation"], metrics))
        return cls(folder.name, signs, evidence, stored, *scores)

    @property
    def pair(self) -> frozenset[str]:
        return frozenset(self.name.split("-")[:2])


def signs_and_evidence(found: dict[str, Any]) -> tuple[Signs, verdict.Evidence]:
    """From `verdict.json`."""

    def typed(kind: type, values: dict[str, Any]) -> Any:
        parts = {
            name: part(**values[name])
            for name, hint in get_type_hints(kind).items()
            for part in (hint, *get_args(hint))
            if isinstance(part, type) and dataclasses.is_dataclass(part) and values.get(name)
        }
        return kind(**values | parts)

    return typed(Signs, found["signs"]), typed(verdict.Evidence, found["evidence"])


def fit(cases: Sequence[tuple[estimate.Clues, float]]) -> estimate.Constants:
    """Each case has its true accuracy."""

    def errors(weights: np.ndarray) -> np.ndarray:
        return np.array([*(x.accuracy(weights @ x.terms) - truth for x, truth in cases), *_RIDGE * weights])

    def reach(clues: estimate.Clues, truth: float) -> float:
        wanted = logit(
            np.clip((clues.classes * truth - 1) / (clues.classes - 1), 1 - estimate.TOP, estimate.TOP)
        )
        return (
            abs(wanted - np.clip(weights @ clues.terms, -logit(estimate.TOP), logit(estimate.TOP)))
            / clues.doubt
        )

    weights = least_squares(errors, np.zeros(len(cases[0][0].terms)), loss="soft_l1", f_scale=0.1).x
    covering = float(np.quantile([reach(*case) for case in cases], _COVERED))
    return estimate.Constants(tuple(weights.round(2).tolist()), round(covering, 2))


def _fitted(runs: Iterable[Run]) -> estimate.Constants:
    return fit([(estimate.from_scratch(run.signs), run.validation) for run in runs])


def calibration_errors(run: Run, accuracy: float) -> dict[str, float]:
    """On the test split, with the temperature fitted to each thing in turn."""
    stored = run.stored

    def to_labels(domain: str) -> float:
        labels = stored.scored(domain, "validation").labels
        known = labels < len(stored.head)
        return calibration.fitted_to_labels(stored.logits(domain, "validation")[known], labels[known])

    temperatures = {
        "nothing": 1.0,
        "source labels": to_labels("source"),
        "the estimate": calibration.fitted_to_accuracy(stored.logits("target", "validation"), accuracy),
        "target labels": to_labels("target"),
    }
    tests = {
        key: dataclasses.replace(stored, temperature=x).scored("target", "test")
        for key, x in temperatures.items()
    }
    return {key: calibration.error(test) or 0.0 for key, test in tests.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", nargs="+", type=Path)
    runs = sorted(map(Run.read, parser.parse_args().runs), key=lambda run: run.test)
    without = {pair: _fitted(run for run in runs if run.pair != pair) for pair in {run.pair for run in runs}}
    ranges = [estimate.from_scratch(run.signs).range(without[run.pair]) for run in runs]
    judged = list(zip(runs, ranges, strict=True))
    verdicts = [
        verdict.decide(dataclasses.replace(run.evidence, estimated=x))["verdict"] for run, x in judged
    ]
    rows = [(run.name, f"{run.test:.1%}", f"{x.accuracy:.1%}", str(x)) for run, x in judged]
    print(table([(*row, said) for row, said in zip(rows, verdicts, strict=True)]))
    truth, said = np.array([run.test for run in runs]), np.array(verdicts)
    errors = np.abs(truth - [x.accuracy for x in ranges])
    sure = [run.stored.usable("target", "validation").confidence.mean() for run in runs]
    print(f"{len(runs)} runs on {len(without)} pairs; the largest error is {100 * errors.max():.1f} points")
    print(
        f"mean error {100 * errors.mean():.1f}; of the mean confidence, "
        f"{100 * np.abs(truth - sure).mean():.1f}"
    )
    held, width = sum(x.low <= run.test <= x.high for run, x in judged), np.mean([x.width for x in ranges])
    print(f"the range holds {held}, and is {100 * width:.0f} points wide on average")
    for title, part in (
        ("below 60%", truth < 0.6),
        ("60% to 90%", (truth >= 0.6) & (truth <= 0.9)),
        ("above 90%", truth > 0.9),
    ):
        print(f"{title}:", ", ".join(f"{(said[part] == each).sum()} {each}" for each in verdict.VERDICTS))
    found = [calibration_errors(run, x.accuracy) for run, x in judged]
    for key in found[0]:
        print(
            f"calibration error, fitted to {key}: {100 * np.mean([each[key] for each in found]):.1f} points"
        )
    print(f"fitted to all: {_fitted(runs)}")


if __name__ == "__main__":
    main()
