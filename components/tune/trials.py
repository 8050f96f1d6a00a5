"""The search over hyperparameters, on keras-tuner's Bayesian oracle.

Finished trials are kept in one file, written atomically, and a resumed search plays them to a new oracle.
keras-tuner's own folder is scratch: a kill can tear its files, and it reloads them whatever has changed.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras_tuner

from components.core import console
from components.core.errors import RunError
from components.core.files import read_progress, write_json
from components.training.options import RetrainOptions

Values = dict[str, float]
Trial = dict[str, Any]  # values, score, error
RANDOM_TRIALS = 4
_FACTORS = {"learning_rate": 4, "weight_decay": 10, "adaptation_strength": 4}
_CEILINGS = {"drop_path": 0.3, "cutout": 0.5}


def tuned_values(options: RetrainOptions, picked_cutout: float, adapts: bool) -> Values:
    """The options that are tuned, as they were given."""
    given = {name: getattr(options, name) for name in ("learning_rate", "weight_decay", "drop_path")}
    given["cutout"] = picked_cutout if options.cutout is None else options.cutout
    return given | ({"adaptation_strength": options.adaptation_strength} if adapts else {})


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
    run: Callable[[Values, int], float],
    record: Path,
    initial: int | None = RANDOM_TRIALS,
) -> list[Trial]:
    """Runs the trials that `record` lacks. `run(values, index)` gives a score, or raises `RunError`.

    The first `initial` trials are not guided; None is three for each option.
    """
    trials: list[Trial] = read_progress(record) or []
    oracle = _Oracle(
        objective=keras_tuner.Objective("score", "max"),
        max_trials=count,
        num_initial_points=initial,
        seed=seed + 1,  # keras-tuner takes 0 for "no seed"
        hyperparameters=space(given),
        max_consecutive_failed_trials=count + 1,
    )
    with tempfile.TemporaryDirectory() as scratch:
        # A tuner gives the oracle its folder. Its loop is not used: it takes a full disk for a bad trial.
        keras_tuner.engine.base_tuner.BaseTuner(oracle, directory=scratch)
        oracle.verbose = 0
        for index in range(count):
            trial = oracle.create_trial("tuner")
            if index == len(trials):
                values = given | {name: float(value) for name, value in trial.hyperparameters.values.items()}
                trials.append(_attempt(run, values, index))
                write_json(record, trials)
            trial.hyperparameters.values = {
                name: trials[index]["values"][name] for name in trial.hyperparameters.values
            }
            trial.status = "FAILED" if trials[index]["error"] else "COMPLETED"
            if not trials[index]["error"]:
                oracle.update_trial(trial.trial_id, {"score": trials[index]["score"]})
            oracle.end_trial(trial)
    if all(trial["error"] for trial in trials):
        raise RunError(f"Every tuning trial failed. The first: {trials[0]['error']}")
    return trials


def _attempt(run: Callable[[Values, int], float], values: Values, index: int) -> Trial:
    try:
        return {"values": values, "score": run(values, index), "error": None}
    except RunError as error:
        console.warn(f"trial {index + 1} failed: {error}")
        return {"values": values, "score": None, "error": str(error)}
