"""Fits a training to a deadline by leaving out steps, so that its schedules still run their whole course."""

import dataclasses
import math
from collections.abc import Collection, Sequence

import numpy as np

from components.core.stage import Context
from components.training.history import History

TRACED, TIMED = 2, 10  # the first steps, which are all taken
_CLOSING_STEPS = 40  # what follows a training takes about as long as these and its tracing


@dataclasses.dataclass
class Pace:
    """Each stretch gets its share of the time that is left, at the speed of the stretch before."""

    context: Context
    required: Collection[int] = ()
    _mark: tuple[int, float] = (0, 0.0)
    _tracing: float = 0.0

    def thinned(self, stretch: range, steps: int, history: History) -> Sequence[int]:
        taken, seconds = history.step - self._mark[0], history.seconds - self._mark[1]
        self._mark = history.step, history.seconds
        if history.step == TRACED:
            self._tracing = history.seconds
        if stretch.stop <= TIMED or not (deadline := self.context.deadline):
            return stretch

        def count() -> int:
            each = seconds / taken if taken else history.seconds / history.step  # after a resume
            room = (deadline.seconds - self._tracing) / each - _CLOSING_STEPS
            return math.floor(np.clip(room * len(stretch) / (steps - stretch.start), 1, len(stretch)))

        wanted = self.context.clocked(f"pace/{stretch.start}.json", count)
        spread = (stretch[-1 - index * len(stretch) // wanted] for index in range(wanted))
        return sorted({*spread, *(step for step in self.required if step in stretch)})
