"""Foresees a run's time, and shares out --max_minutes among its stages."""

import dataclasses
import math
import time
from collections.abc import Mapping

from components.core import cluster
from components.core.console import say
from components.core.errors import InputError
from components.core.stage import Allowance, Forecast
from components.core.text import duration

_AIM = 0.98  # of the limit
_NOTICEABLE = 0.01  # of a stage's usual time
_MARGIN = 1.25  # so that the least that is named is accepted on a busier day


@dataclasses.dataclass(frozen=True)
class Clock:
    minutes: float | None
    started: float  # by `time.monotonic`

    def __post_init__(self) -> None:
        if self.minutes is not None and cluster.current().size > 1:
            raise InputError("--max_minutes cannot pace several workers. Set their steps instead.")

    @property
    def deadline(self) -> float:
        return math.inf if self.minutes is None else self.started + 60 * _AIM * self.minutes

    def check(self, forecasts: Mapping[str, Forecast]) -> None:
        """Refuses a limit that the stages to come cannot meet."""
        now, least = time.monotonic(), sum(each.least for each in forecasts.values())
        if forecasts and now + least > self.deadline:
            enough = math.ceil(_MARGIN * (now - self.started + least) / 6) / 10
            raise InputError(
                f"--max_minutes={self.minutes:g} is too short for this data on this machine: the least that "
                f"would do is --max_minutes={enough:g}. Fewer images (--ingest_max_images) take less."
            )

    def announce(self, forecasts: Mapping[str, Forecast]) -> None:
        """Says how long the stages to come will take, if they can meet the limit."""
        if not forecasts:
            return
        self.check(forecasts)
        now, usual = time.monotonic(), sum(each.usual for each in forecasts.values())
        if self.minutes is not None:
            left = duration(self.deadline - now)
            say(f"Expected time: up to {left} more; the usual work takes about {duration(usual)}")
        else:
            parts = ", ".join(f"{name} {duration(each.usual)}" for name, each in forecasts.items())
            say(f"Expected time: about {duration(usual)} more, on this CPU ({parts})")

    def allowance(self, name: str, forecasts: Mapping[str, Forecast]) -> Allowance:
        """Each stage gets its least, and the rest by what it could use. What one leaves goes to the next."""
        if self.minutes is None or name not in forecasts:
            return Allowance(self.deadline)
        now, own = time.monotonic(), forecasts[name]
        spare = max(0, self.deadline - now - sum(each.least for each in forecasts.values()))
        wants = {key: each.usual - each.least for key, each in forecasts.items()}
        if spare >= sum(wants.values()):
            more = spare * wants[name] / (sum(wants.values()) or 1)
        else:
            claims = {key: want * forecasts[key].claim for key, want in wants.items()}
            more = spare * claims[name] / sum(claims.values())
        return Allowance(now + own.least + more)


def rehearsed(minutes: float, spent: float, forecasts: Mapping[str, Forecast]) -> dict[str, Forecast]:
    """What each stage would take of the limit, in turn, where `spent` seconds are gone."""
    later, taken = dict(forecasts), dict(forecasts)
    for name, each in forecasts.items():
        now = time.monotonic()
        allowed = Clock(minutes, now - spent).allowance(name, later).deadline - now
        seconds = min(allowed, each.usual + each.more)
        if not math.isclose(seconds, each.usual, rel_tol=_NOTICEABLE, abs_tol=0.5):
            change = "cut" if seconds < each.usual else "lengthened"
            taken[name] = Forecast(seconds, note=f"{change} from {duration(each.usual)} by --max_minutes")
        spent += seconds
        del later[name]
    return taken
