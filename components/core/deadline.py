"""--max_minutes. Each stage that trains gets a share of the time that is left, and fits its work to that."""

import dataclasses
import math
import time
from collections.abc import Collection
from typing import Self

from components.core import cluster
from components.core.errors import InputError
from components.core.options import Options, option

# The teachers gain the model more than any other use of the time.
SHARES = {"teach": 14, "search": 2, "tune": 2, "retrain": 5}
_AFTERWARDS = 0.6  # the share of evaluate, export and report
_LEAST_SECONDS = 30  # that loading and tracing take


@dataclasses.dataclass(frozen=True)
class TimeOptions(Options):
    """How long a run may take."""

    max_minutes: float | None = option(
        None, "A limit on the whole run's time. Each training fits its steps to it.", low=0, main=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_minutes is not None and cluster.current().size > 1:
            raise InputError("--max_minutes cannot pace several workers. Set their steps instead.")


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
