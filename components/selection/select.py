"""One selection: candidates that fit the budget enter a bracket, and successive halving finds its winner."""

import dataclasses
import itertools
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from components.core import console
from components.core.shared_options import TimeOptions
from components.core.stage import Context
from components.features.shelf import Shelf
from components.selection.budget import Budget
from components.selection.candidates import Space
from components.selection.judge import TEACHER, Judge
from components.selection.trials import Trials, without_guesses
from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem
from models.genotype import Genotype
from models.spec import ModelSpec

TURNS = 4  # of cross-validation
_FEWEST_TO_PREFER = 30  # judged images; fewer cannot show that a faster model is as good
SURE = 2  # standard errors; by luck alone, the best of five equals leads by more than one
_NO_ROOM = 0.95
_ENOUGH_FOR_CELLS = 10_000  # training images


@dataclasses.dataclass(frozen=True)
class Bracket:
    winner: ModelSpec
    record: dict[str, Any] | None  # for the summary; None where there was nothing to judge

    ranking: Sequence[ModelSpec] = ()  # of those that ran, the winner first


class Selection:
    """`origins` says where each genotype comes from."""

    def __init__(
        self,
        context: Context,
        options: RetrainOptions,
        steps: int | None = None,
        aim_ms: float | None = None,
        origins: Mapping[Genotype, str] | None = None,
    ) -> None:
        self._context, self._options, self._steps, self._origins = context, options, steps, origins or {}
        self.shelf, self.records = Shelf.of(context), list[dict[str, Any]]()
        self._problem = RetrainProblem.make(options, context.data, self.shelf.teacher)
        limits = {name: getattr(options, name) for name in ("cells", "channels")}
        limits = {
            name: most for name, most in limits.items() if options.prefix + name in context.settings.given
        }
        budget = Budget(context, self._problem.spec, self.shelf.cache, aim_ms)
        self.space, self._longest = Space(self.shelf, budget, self._problem.spec, limits), 0.0

    def probes(self) -> Bracket | None:
        """Under a budget the likeliest must be clearly beaten. Without one, the cheapest of equals wins."""
        if self.space.budget.limited:
            return self.bracket("backbones", self.space.probes, "first", SURE)
        return self.bracket("backbones", self.space.probes, "multiply_adds")

    def no_room(self, leader: Bracket) -> str | None:
        """Why no variation of the best probe is worth a trial, if none is."""
        spec, record, teacher = leader.winner, leader.record, self.shelf.teacher
        if record and (score := record["candidates"][record["winner"]]["score"]) >= _NO_ROOM:
            return f"the best linear probe has {score:.1%} {record['judge']} already"
        # Under a budget a small teacher may win, and tuning it does gain.
        taught = teacher and teacher.features_of(spec.to_dict())
        if (
            taught
            and (spec in self.space.leading or not self.space.budget.limited)
            and (not record or record["judge"] == TEACHER)
        ):
            return "the best model is a linear head on a teacher, and too few labels could show a better one"
        return None

    def against_cells(self, leader: Bracket) -> str | None:
        """Why cells are not worth their search on the best probe's backbone, if they are not."""
        images, ran = len(self._problem.source or ()) + len(self._problem.target or ()), leader.ranking
        whole = [x.backbone for x in ran or [leader.winner] if x.backbone and x.cut == x.backbone.depth]
        if whole and images < _ENOUGH_FOR_CELLS:
            return self.no_room(leader) or (
                f"all of {whole[0].name} fits, and {images:,} training images are too few for new cells "
                "to beat its pretrained layers. The time goes to fine-tuning"
            )
        return self.no_room(leader)

    def bracket(
        self,
        name: str,
        candidates: Callable[[], Iterable[ModelSpec]],
        prefer: str | None = None,
        errors: int = 1,
    ) -> Bracket | None:
        """None if no candidate fits.

        Within `errors` standard errors of the best, `prefer` takes the `first` or the fewest `multiply_adds`.
        """
        entries = self._context.clocked(f"{name}.json", lambda: self._entries(candidates()))
        specs = [ModelSpec.from_dict(each["model"], self.shelf.backbones) for each in entries]
        trained = any(each.cells or each.tuned for each in specs)
        if len(specs) < 1 + trained:  # a lone probe is judged, to see what room it leaves
            return Bracket(specs[0], None) if specs else None
        with tempfile.TemporaryDirectory(dir=self._context.folder) as scratch:
            turns = 1 if trained else TURNS
            judge = Judge.make(without_guesses(self._problem), self.shelf.data, Path(scratch), turns)
            if not judge.folds:
                return Bracket(specs[0], None)
            record = self._halved(name, specs, entries, judge, prefer, errors)
        self.records.append(record)
        console.say(f"  the best of the {name}: {specs[record['winner']]}")
        ran, best = record["candidates"], record["winner"]
        order = sorted(range(len(ran)), key=lambda at: (at != best, -ran[at]["rounds"], ran[at]["loss"]))
        return Bracket(specs[best], record, [specs[at] for at in order])

    def _entries(self, candidates: Iterable[ModelSpec]) -> list[dict[str, Any]]:
        """Timing them may take a third of the stage's time."""
        specs, until = list[ModelSpec](), time.monotonic() + self._context.allowance.seconds / 3
        for spec in candidates:
            specs += [spec] * (spec not in specs)
            if time.monotonic() > until:
                break
        return [
            {
                "model": spec.to_dict(),
                "title": str(spec),
                "origin": spec.cells and self._origins.get(spec.cells.genotype),
            }
            | (dataclasses.asdict(self.space.budget.costs(spec)) if len(specs) > 1 or spec.backbone else {})
            for spec in specs
        ]

    def _halved(
        self,
        name: str,
        specs: list[ModelSpec],
        entries: list[dict[str, Any]],
        judge: Judge,
        prefer: str | None,
        errors: int,
    ) -> dict[str, Any]:
        from components.selection import halving  # keras-tuner is slow to load

        context, asked = self._context, itertools.count()
        trials = Trials(context, self.shelf, self._options, judge, self._steps)

        def answers(index: int, share: float) -> np.ndarray:
            console.say(f"  {share:.0%} of a trial of candidate {index + 1}: {specs[index]}")
            started, found = time.monotonic(), trials.answers(specs[index], share)
            self._longest = max(self._longest, time.monotonic() - started)
            return found

        def has_time() -> bool:
            return context.settings[TimeOptions].max_minutes is None or context.clocked(
                f"pace/{name}-{next(asked)}.json", lambda: context.allowance.seconds > self._longest
            )

        standings = halving.halve(len(specs), answers, judge, has_time, seeded=prefer == "first")
        preferred = [0] if prefer == "first" else []
        if prefer == "multiply_adds" and len(judge.truth) >= _FEWEST_TO_PREFER:
            preferred = sorted(standings, key=lambda index: entries[index]["multiply_adds"])
        ran = [
            entries[index]
            | {"rounds": x.rounds, "score": float(x.marks.right.mean()), "loss": float(x.marks.loss.mean())}
            for index, x in standings.items()
        ]
        return {
            "name": name,
            "judge": judge.name,
            "images": len(judge.truth),
            "labels": judge.labels,
            "candidates": ran,
            "winner": halving.winner(standings, preferred, errors),
        }
