"""Short trials of the contestants, on the same images, and the choice among them."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from components.data.store import NO_LABEL, Subset
from components.training.problem import RetrainProblem
from components.tune.scores import ACCURACY, AGREEMENT, ENOUGH_LABELS, with_teachers_answers

VIEWS = 2
MOST_STEPS = 300
FEWEST_JUDGED = 30
_MOST_JUDGED, _JUDGED_SHARE = 400, 0.3
_MOST_SOURCE, _MOST_TARGET, _FEWEST_A_CLASS = 300, 700, 10
_TIMING_NOISE = 1.25

Result = Mapping[str, Any]  # latency_ms, multiply_adds, and hits: a 1 or a 0 for each judged image


@dataclasses.dataclass(frozen=True)
class Course:
    """What every trial learns from, and the images that judge it, with the answers that count as right."""

    problem: RetrainProblem
    judged: Subset
    score: str
    labels_judged: int

    @classmethod
    def make(cls, problem: RetrainProblem) -> Self:
        """Validation images are few, so some training images are held out of the trials to join them."""
        train, judged = problem.train, problem.validation
        by_labels = problem.domain == "source" or len(judged.labeled) >= ENOUGH_LABELS
        spare = train.labeled if by_labels else train
        if train.domain != judged.domain:
            spare = judged[:0]
        if not by_labels and 0 < len(train.labeled) < len(train) / 2:
            spare = train[train.labels == NO_LABEL]  # scarce labels teach more than they would judge
        judged = ((judged.labeled if by_labels else judged) + spare[: math.ceil(_JUDGED_SHARE * len(spare))])[
            :_MOST_JUDGED
        ]
        known = judged.labels != NO_LABEL
        judged = with_teachers_answers(judged, problem)

        def part(subset: Subset, most: int) -> Subset:
            rest = subset[~np.isin(subset.rows, judged.rows)] if subset.domain == judged.domain else subset
            return (rest or subset).evenly(max(most, _FEWEST_A_CLASS * len(problem.classes)))

        most_source = _MOST_SOURCE if problem.target else _MOST_SOURCE + _MOST_TARGET
        source, target = (
            problem.source and part(problem.source, most_source),
            problem.target and part(problem.target, _MOST_TARGET),
        )
        own = source if problem.domain == "source" and source else part(train, _MOST_TARGET)
        short = dataclasses.replace(problem, source=source, target=target, train=own)
        return cls(short, judged, ACCURACY if known.all() else AGREEMENT, int(known.sum()))


def behind(one: Result, other: Result) -> tuple[float, float]:
    """How far `one` scores below `other`, and the standard error of that, image paired with image."""
    gaps = np.array(list(other["hits"]), int) - np.array(list(one["hits"]), int)
    return float(gaps.mean()), float(gaps.std() / math.sqrt(max(1, len(gaps) - 1)))


def winner(results: Sequence[Result], budgeted: bool) -> int:
    """The best score. Without a budget, the fastest that is within a standard error of it.

    A handful of images cannot show that a faster network is as good, so then the first of the best wins.
    """
    best = max(results, key=lambda each: each["hits"].count("1"))
    if len(best["hits"]) < FEWEST_JUDGED:
        return results.index(best)

    def as_good(result: Result) -> bool:
        gap, error = behind(result, best)
        return gap <= (0 if budgeted else error + 1e-9)

    good = [index for index, each in enumerate(results) if as_good(each)]
    fastest = min(results[index]["latency_ms"] for index in good)
    # Timings this close could swap on the next run, so the count of operations decides between them.
    close = [index for index in good if results[index]["latency_ms"] <= _TIMING_NOISE * fastest]
    return min(close, key=lambda index: results[index]["multiply_adds"])


def cells_gain(results: Sequence[Result]) -> dict[str, Any] | None:
    """The best network with cells against its own stem without them."""

    def stem(result: Result) -> dict[str, Any]:
        return result["choice"]["stem"] | {"pooled": None}

    with_cells = [each for each in results if each["choice"]["retrain_cells"]]
    best = max(with_cells, key=lambda each: each["hits"].count("1"), default=None)
    for bare in results:
        if best and not bare["choice"]["retrain_cells"] and stem(bare) == stem(best):
            gain, error = behind(bare, best)
            return {"title": best["title"], "gain": gain, "error": error}
    return None
