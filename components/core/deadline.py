"""--max_minutes. Each stage that trains gets a share of the time that is left, and fits its work to that."""

import dataclasses
import math
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any, Self

from components.core.errors import InputError
from components.core.options import Options, option

# The teachers gain the model more than any other use of the time.
SHARES = {"teach": 10, "search": 2, "tune": 2, "retrain": 5}
_AFTERWARDS = 0.6  # the share of evaluate, export and report
_LEAST_SECONDS = 30  # that loading and tracing take
# A training's first steps, which are all taken. A supernet is traced, and on a GPU compiled, at five sizes.
TRACED, TIMED = 5, 12
_CLOSING_STEPS = 40  # what follows a training takes about as long as these and its tracing


class TimeOptions(Options):
    """How long a run may take."""

    max_minutes: float | None = option(
        None, "A limit on the whole run's time. Each training fits its steps to it.", low=0, main=True
    )


@dataclasses.dataclass(frozen=True)
class Deadline:
    """What follows from it is a `Context.clocked` choice."""

    at: float = math.inf  # by `time.monotonic`

    @classmethod
    def after(cls, started: float, options: TimeOptions) -> Self | None:
        return None if options.max_minutes is None else cls(started + 60 * options.max_minutes)

    @property
    def seconds(self) -> float:
        return self.at - time.monotonic()

    def part(self, share: float) -> "Deadline":
        return Deadline(time.monotonic() + share * self.seconds)

    def of(self, stage: str, pending: Collection[str]) -> "Deadline":
        """What one of the `pending` stages leaves goes to the next."""
        return self.part(SHARES.get(stage, 0) / (_AFTERWARDS + sum(SHARES.get(x, 0) for x in pending)))

    def require_time(self, started: float, pending: Collection[str]) -> None:
        least = _LEAST_SECONDS * len(SHARES.keys() & set(pending))
        if least and self.seconds < least:
            raise InputError(
                "--max_minutes leaves no time to train once the data is read: the least that would do is "
                f"--max_minutes={math.ceil((time.monotonic() - started + least) / 30 + 0.2) / 2:g}."
            )


@dataclasses.dataclass
class Pace:
    """Fits a training to a deadline by leaving out steps, so that its schedules still run their whole course.

    Each stretch gets its share of the time that is left, at the speed of the stretch before.
    """

    deadline: Deadline
    clocked: Callable[[str, Callable[[], Any]], Any]
    required: Collection[int] = ()
    _mark: tuple[int, float] = (0, 0.0)
    _tracing: float = 0.0

    def thinned(self, stretch: range, steps: int, taken: int, seconds: float) -> Sequence[int]:
        """Of all `steps`, so many have been `taken`, in these `seconds`."""
        before = self._mark if taken > self._mark[0] else (0, 0.0)  # else it has been resumed
        self._mark = taken, seconds
        if taken == TRACED:
            self._tracing = seconds
        if stretch.stop <= TIMED:
            return stretch

        def count() -> int:
            each = (seconds - before[1]) / (taken - before[0])
            room = (self.deadline.seconds - self._tracing) / each - _CLOSING_STEPS
            return int(max(1, min(1, room / (steps - stretch.start)) * len(stretch)))

        wanted = self.clocked(f"pace/{stretch.start}.json", count)
        spread = (stretch[-1 - index * len(stretch) // wanted] for index in range(wanted))
        return sorted({*spread, *(step for step in self.required if step in stretch)})
