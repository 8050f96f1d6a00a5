"""keras-tuner's loop over the trials that an oracle proposes."""

import tempfile
from collections.abc import Callable
from typing import Any

import keras_tuner


class _Tuner(keras_tuner.Tuner):
    def run_trial(self, trial: Any, run: Callable[..., float | None], verbose: int) -> float:
        try:
            score = run(trial.hyperparameters)
        except Exception as error:  # or a full disk would pass for a bad trial
            raise keras_tuner.errors.FatalError from error
        return score or 0.0


def search(oracle: keras_tuner.Oracle, run: Callable[[keras_tuner.HyperParameters], float | None]) -> None:
    """`run` gives a trial's score, from 0 to 1, or None if it failed.

    keras-tuner's own folder is scratch: a kill can tear its files, and it reloads them whatever has changed.
    """
    with tempfile.TemporaryDirectory() as scratch:
        try:
            _Tuner(oracle, directory=scratch).search(run, verbose=0)
        except keras_tuner.errors.FatalError as error:
            raise error.__cause__ or error from None
