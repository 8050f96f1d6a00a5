"""Successive halving, as the first bracket of keras-tuner's Hyperband."""

import math
import tempfile
from collections.abc import Callable

import keras_tuner
import numpy as np

ROUNDS = 3
_FINALISTS = 2


def shares(count: int) -> list[tuple[int, float]]:
    """For each round, its contestants and the share of a whole trial that they have run at its end."""
    return [
        (min(count, max(_FINALISTS, math.ceil(count / 2**each))), 2.0 ** (each + 1 - ROUNDS))
        for each in range(ROUNDS)
    ]


def trials_in_all(count: int) -> float:
    """A race's work, in whole trials."""
    sizes, ends = zip(*shares(count), strict=True)
    return float(np.dot(sizes, np.diff(ends, prepend=0)))


class _Oracle(keras_tuner.oracles.HyperbandOracle):
    """Hyperband draws a fixed number at random; here every contestant enters once."""

    def __init__(self, count: int) -> None:
        self._rounds = shares(count)
        space = keras_tuner.HyperParameters()
        space.Int("contestant", 0, count - 1)
        super().__init__(keras_tuner.Objective("loss", "min"), 2 ** (ROUNDS - 1), 2, hyperparameters=space)

    def _get_size(self, bracket_num: int, round_num: int) -> int:
        return self._rounds[round_num][0]

    def _random_values(self) -> dict[str, int]:
        return {"contestant": len(self.trials)}


def race(count: int, loss_after: Callable[[int, float], float], benefit: float = 0) -> list[list[float]]:
    """Each contestant's losses in the rounds that it reached. `loss_after(index, share)` trains one.

    The first is ranked as if its loss were lower by the share `benefit`, so that noise does not put it out.
    """
    oracle, rounds = _Oracle(count), shares(count)
    losses: list[list[float]] = [[] for _ in range(count)]
    with tempfile.TemporaryDirectory() as scratch:
        keras_tuner.engine.base_tuner.BaseTuner(oracle, directory=scratch)
        oracle.verbose = 0
        for _ in range(sum(size for size, _ in rounds)):
            trial = oracle.create_trial("tuner")
            index, round_ = (trial.hyperparameters.values[key] for key in ("contestant", "tuner/round"))
            losses[index].append(loss_after(index, rounds[round_][1]))
            oracle.update_trial(trial.trial_id, {"loss": losses[index][-1] * (1 - benefit * (index == 0))})
            trial.status = "COMPLETED"
            oracle.end_trial(trial)
    return losses
