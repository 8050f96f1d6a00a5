"""Successive halving, as the first bracket of keras-tuner's Hyperband."""

import dataclasses
import math
import tempfile
from collections.abc import Callable, Sequence

import keras_tuner
import numpy as np

from components.selection.judge import Judge, Marks

SHARES = (0.25, 0.5, 1.0)  # of a whole trial, at the end of each round
_FINALISTS = 2


@dataclasses.dataclass(frozen=True)
class Standing:
    """A candidate's marks in the last round that it ran, and the number of its rounds."""

    rounds: int
    marks: Marks


def entrants(count: int) -> list[int]:
    """In each round."""
    return [min(count, max(_FINALISTS, math.ceil(count / 2**each))) for each in range(len(SHARES))]


class _Oracle(keras_tuner.oracles.HyperbandOracle):
    """Hyperband draws a fixed number at random; here every candidate enters once."""

    def __init__(self, count: int) -> None:
        self._entrants, space = entrants(count), keras_tuner.HyperParameters()
        space.Int("candidate", 0, count)
        super().__init__(
            keras_tuner.Objective("loss", "min"), 2 ** (len(SHARES) - 1), 2, hyperparameters=space
        )

    def _get_size(self, bracket_num: int, round_num: int) -> int:
        return self._entrants[round_num]

    def _random_values(self) -> dict[str, int]:
        return {"candidate": len(self.trials)}


def halve(
    count: int,
    answers: Callable[[int, float], np.ndarray],
    judge: Judge,
    has_time: Callable[[], bool],
    seeded: bool = False,
) -> dict[int, Standing]:
    """The standings of the candidates that ran, by index. `answers(index, share)` runs that much of a trial.

    A later round that the time cuts short does not count. A `seeded` first candidate reaches the final.
    """
    oracle, latest, standings = _Oracle(count), dict[int, np.ndarray](), dict[int, Standing]()
    with tempfile.TemporaryDirectory() as scratch:
        keras_tuner.engine.base_tuner.BaseTuner(oracle, directory=scratch)
        oracle.verbose = 0
        for number, (size, share) in enumerate(zip(entrants(count), SHARES, strict=True), 1):
            trials = (oracle.create_trial(f"slot {slot}") for slot in range(size))
            running = {each.hyperparameters.values["candidate"]: each for each in trials}
            found: dict[int, np.ndarray] = {}
            for index in sorted(running):
                if (found or latest) and not has_time():
                    break
                found[index] = answers(index, share)
            if len(found) < size and latest:
                break
            latest |= found
            marks = dict(zip(latest, judge.marks(list(latest.values())), strict=True))
            standings |= {index: Standing(number, marks[index]) for index in found}
            if len(found) < size:
                break
            for index, trial in running.items():
                loss = -1.0 if seeded and not index else float(marks[index].loss.mean())
                oracle.update_trial(trial.trial_id, {"loss": loss})
                trial.status = "COMPLETED"
                oracle.end_trial(trial)
    return standings


def winner(standings: dict[int, Standing], preferred: Sequence[int] = (), errors: float = 1) -> int:
    """The best finalist, or the first of `preferred` that is within so many standard `errors` of it."""
    last = max(each.rounds for each in standings.values())
    finalists = {index: each.marks for index, each in standings.items() if each.rounds == last}
    best = min(finalists, key=lambda index: finalists[index].loss.mean())
    gaps = {index: finalists[index].behind(finalists[best]) for index in preferred if index in finalists}
    return next((index for index, (gap, error) in gaps.items() if gap <= errors * error), best)
