"""A training's cost, foreseen from a few real steps."""

import time

import psutil

from components.core.stage import Estimate
from components.training import loop

_TIMED_STEPS = 10


def estimate(
    task: loop.Task, started: float, steps: float, further_graphs: float, besides: float = 0
) -> Estimate:
    """Times the task's last steps.

    Args:
        started: `time.perf_counter()` from before the task was built.
        steps: the work to come, in full steps.
        further_graphs: what the stage traces besides, as a share of the step's own graph.
        besides: seconds of other work.
    """
    built, last = time.perf_counter() - started, task.length.steps - 1
    first, typical = loop.time_steps(task, [max(0, last - back) for back in range(_TIMED_STEPS)])
    seconds = built + (1 + further_graphs) * first + steps * typical + besides
    note = f"{task.length.steps} steps of {1000 * typical:.0f} ms"
    return Estimate(seconds, psutil.Process().memory_info().rss, note)
