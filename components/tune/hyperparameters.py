"""The search over hyperparameters, on keras-tuner's Bayesian oracle.

Finished trials are kept in one file, written atomically, and a resumed search plays them to a new oracle.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras_tuner
import numpy as np

from components.core import console
from components.core.errors import RunError
from components.core.files import read_progress, write_json
from components.core.records import Tuned
from components.core.shared_options import SeedOptions
from components.core.stage import Context
from components.features.assets import Assets
from components.selection.judge import ENSEMBLE, LABELS, Judge
from components.training import loop
from components.training.options import Length, RetrainOptions, TuneOptions
from components.training.problem import RetrainProblem
from components.training.retraining import start, trainer_for
from components.tune import tuner
from models.spec import ModelSpec

Values = dict[str, Any]
Trial = dict[str, Any]  # values, score, error
_RANDOM_TRIALS = 4
_LEAST_ENSEMBLE_LEAD = 0.05  # agreement tells a bad trial from the rest, and not the best
_FACTORS = {
    "learning_rate": 4,
    "weight_decay": 10,
    "adaptation_strength": 4,
    "backbone_rate": 4,
    "probe_decay": 10,
}
_CEILINGS = {"drop_path": 0.3, "cutout": 0.5}


def tune(context: Context, assets: Assets, spec: ModelSpec) -> Tuned:
    """The trials, by the flags that they set, and the best of them."""
    options, own = context.settings[RetrainOptions], context.settings[TuneOptions]
    # Built with some drop-path, so that the one graph has room for any.
    short = dataclasses.replace(options, drop_path=0.1).suited_to(spec, assets.data)
    problem = RetrainProblem.make(short, assets.data, assets.teacher)
    steps = own.steps or math.ceil(problem.length.steps / 4)
    judge = Judge.make(
        dataclasses.replace(problem, length=Length(steps, steps)), assets.data, context.scratch
    )
    task = trainer_for(context, assets, spec, short, judge.problem)
    paced = context.for_share(1 / own.trials)  # the others repeat the first one's steps

    def run(values: Values, index: int) -> np.ndarray:
        task.restart(dataclasses.replace(options, **values).suited_to(spec, assets.data))
        start(task, context.inputs.get("search"))
        loop.train(task, f"trial {index + 1} of {own.trials}", paced, resumes=False)
        task.inference.settle()
        if not np.isfinite(found := task.inference.probabilities(judge.images)).all():
            raise RunError("The model's answers are not finite.")
        return found

    def scores(answers: Sequence[np.ndarray]) -> list[float]:
        return [each.score for each in judge.marks(answers)]

    given, seed = tuned_values(options, spec, task.problem), context.settings[SeedOptions].seed
    trials = search(given, own.trials, seed, run, scores, context.folder / "trials.json")
    done = {index: each["score"] for index, each in enumerate(trials) if not each["error"]}
    best = max(done, key=done.__getitem__)
    if judge.name == ENSEMBLE and 0 in done and done[best] - done[0] < _LEAST_ENSEMBLE_LEAD:
        best = 0
    proxy = f"Too few labels to tune by accuracy: trials were ranked by {judge.name}, a proxy."
    flagged = [
        x | {"values": {options.prefix + name: value for name, value in x["values"].items()}} for x in trials
    ]
    return Tuned(
        None, judge.name, flagged, best, labels=judge.labels, warnings=[proxy] * (judge.name != LABELS)
    )


def tuned_values(options: RetrainOptions, spec: ModelSpec, problem: RetrainProblem) -> Values:
    """The options that are tuned, as they were given."""
    if not problem.length.steps:
        return {"probe_decay": options.probe_decay}
    names = ["learning_rate", "weight_decay", *["adaptation_strength"] * problem.adapts]
    names += [*["backbone_rate"] * spec.tuned, "drop_path" if spec.cells else "probe_decay"]
    given = {name: getattr(options, name) for name in names}
    return given | {"cutout": problem.cutout if options.cutout is None else options.cutout}


def space(given: Values) -> keras_tuner.HyperParameters:
    """Ranges around the given values. A rate, decay or strength of 0 was meant so, and stays."""
    hyperparameters = keras_tuner.HyperParameters()
    for name, value in given.items():
        if name in _CEILINGS:
            hyperparameters.Float(name, 0.0, max(value, _CEILINGS[name]), default=value)
        elif value > 0:
            high = min(value * _FACTORS[name], 1.0 if name == "weight_decay" else 100.0)
            hyperparameters.Float(
                name, value / _FACTORS[name], max(high, value), sampling="log", default=value
            )
    return hyperparameters


class _Oracle(keras_tuner.oracles.BayesianOptimizationOracle):
    def populate_space(self, trial_id: str) -> dict[str, Any]:
        if self.trials:
            return super().populate_space(trial_id)
        return {
            "status": "RUNNING",
            "values": {each.name: each.default for each in self.hyperparameters.space},
        }


def search(
    given: Values,
    count: int,
    seed: int,
    run: Callable[[Values, int], np.ndarray],
    scores: Callable[[Sequence[np.ndarray]], list[float]],
    record: Path,
) -> list[Trial]:
    """Runs the trials that `record` lacks. `run(values, index)` gives answers, or raises `RunError`.

    `scores` takes the answers of all trials so far, since their ensemble may be the judge.
    """
    trials: list[Trial] = read_progress(record) or []

    def scored(trials: Sequence[Trial]) -> list[float]:
        return scores([np.array(each["answers"]) for each in trials if not each["error"]])

    numbers = itertools.count()

    def run_trial(proposed: keras_tuner.HyperParameters) -> float | None:
        if (index := next(numbers)) == len(trials):
            values = given | {name: float(value) for name, value in proposed.values.items()}
            trials.append(_attempt(run, values, index))
            write_json(record, trials)
        proposed.values = {name: trials[index]["values"][name] for name in proposed.values}
        return None if trials[index]["error"] else scored(trials[: index + 1])[-1]

    oracle = _Oracle(
        objective=keras_tuner.Objective("score", "max"),
        max_trials=count,
        num_initial_points=_RANDOM_TRIALS,
        seed=seed + 1,  # keras-tuner takes 0 for "no seed"
        hyperparameters=space(given),
    )
    tuner.search(oracle, run_trial)
    if all(trial["error"] for trial in trials):
        raise RunError(f"Every tuning trial failed. The first: {trials[0]['error']}")
    found = iter(scored(trials))
    return [
        {"values": x["values"], "score": None if x["error"] else next(found), "error": x["error"]}
        for x in trials
    ]


def _attempt(run: Callable[[Values, int], np.ndarray], values: Values, index: int) -> Trial:
    try:
        return {
            "values": values,
            "answers": run(values, index).astype(float).round(6).tolist(),
            "error": None,
        }
    except RunError as error:
        console.warn(f"trial {index + 1} failed: {error}")
        return {"values": values, "error": str(error)}
