"""Trains contestants side by side on the same batches, and scores them by their training loss.

Under strong augmentation a short trial never sees the same picture twice, so it is a held-out loss.
It is a mean over many steps too, where a validation score shows one moment of a fast-moving network.
"""

import dataclasses
import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from components.core import console
from components.core.files import read_progress, write_json
from components.training import loop
from components.training.problem import RetrainProblem

MOST_STEPS = 400
_LEAST_LEAD = 0.02  # of the loss; another seed moves it about as far
_DIVERGED = 1e6
_FEWEST_LABELS = 500  # fewer would be learned by heart

Entry = Mapping[str, Any]  # a `title`, and a `choice` as in tune/choice.json


def without_guesses(problem: RetrainProblem) -> RetrainProblem:
    """A loss on a network's own guesses rewards being sure, so trials keep to labels or a teacher's."""
    problem = dataclasses.replace(problem, spec=dataclasses.replace(problem.spec, auxiliary_width=0))
    if problem.way.needs_teacher:
        return problem
    labeled = problem.target and problem.target.labeled
    enough = labeled and (len(labeled) >= _FEWEST_LABELS or not problem.source)
    return dataclasses.replace(problem, adaptation="none", target=labeled if enough else None)


class Track:
    """Keeps every step's loss in `record`, so a resumed race repeats only the trials that go on."""

    def __init__(self, steps: int, build: Callable[[Entry], loop.Task], record: Path) -> None:
        self.steps, self._build, self._record = steps, build, record
        self._losses: dict[str, list[float]] = read_progress(record) or {}
        self._tasks: dict[str, loop.Task] = {}

    def race(self, entries: Sequence[Entry]) -> dict[str, Any]:
        """The first entry is the default."""
        from components.tune import halving  # keras-tuner is slow to load

        losses = halving.race(
            len(entries), lambda index, share: self.loss_after(entries[index], share), _LEAST_LEAD
        )
        best = winner(losses)
        self._tasks = {title: task for title, task in self._tasks.items() if title == entries[best]["title"]}
        return {
            "steps": [math.ceil(share * self.steps) for _, share in halving.shares(len(entries))],
            "contestants": [{**each, "losses": own} for each, own in zip(entries, losses, strict=True)],
            "winner": best,
        }

    def loss_after(self, entry: Entry, share: float) -> float:
        """The mean over the later half of that share of the steps."""
        title, end = entry["title"], math.ceil(share * self.steps)
        if len(self._losses.get(title, ())) < end:
            if title not in self._tasks:
                self._tasks[title], self._losses[title] = self._build(entry), []
            self._train(self._tasks[title], self._losses[title], end)
            write_json(self._record, self._losses)
        loss = statistics.fmean(self._losses[title][end // 2 : end])
        console.say(f"tune: {title}: loss {loss:.3f} after {end} steps")
        return loss

    def _train(self, task: loop.Task, losses: list[float], end: int) -> None:
        with loop.explained_failures(task.options):
            for inputs in loop.prefetched(task, range(len(losses), end)):
                loss = float(task.step(inputs)["loss"][0])
                losses.append(loss if math.isfinite(loss) else _DIVERGED)


def lead(one: Sequence[float], other: Sequence[float]) -> float:
    """How far `one`'s loss is below `other`'s, as a share of it, in the last round that both ran."""
    own, others = list(zip(one, other, strict=False))[-1]
    return 1 - own / others if others else 0.0


def winner(losses: Sequence[Sequence[float]]) -> int:
    """The first of the finalists that the race cannot tell from the best. No clock has a say."""
    rounds = max(map(len, losses))
    finalists = [index for index, each in enumerate(losses) if len(each) == rounds]
    best = min(finalists, key=lambda index: losses[index][-1])
    return next(index for index in finalists if lead(losses[best], losses[index]) < _LEAST_LEAD)
