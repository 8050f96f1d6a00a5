"""Chooses the cell, and on a learned stem the depth and width: sizes the contestants and races them."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from components.core import console
from components.core.files import read_json
from components.core.randomness import generator
from components.core.shared_options import BudgetOptions, TimeOptions
from components.core.stage import Context
from components.training import estimates
from components.training.options import Length, RetrainOptions
from components.training.problem import RetrainProblem, genotype_of
from components.training.retraining import Retraining
from components.training.rivals import RIVALS, SEARCHED_RIVALS, chain
from components.training.search_options import SearchOptions
from components.training.stems import Stems
from components.training.student import chosen_options, retraining
from components.tune import TuneOptions, budget, track
from models.genotype import Genotype
from models.operations import NONE, OPERATIONS
from models.spec import NetworkSpec

FEWEST_CELLS = 2
_PRESET_NODES = 4  # a preset's width is for cells of so many
_TITLES = {
    "likely": "likely cell {}",
    "chain": "chain {}",
    "published": "the published cell",
    "random": "random cell {}",
}
_SEARCHED = ("first", "likely")


@dataclasses.dataclass(frozen=True)
class Cell:
    title: str
    origin: str
    genotype: Genotype


def cells_of(context: Context) -> list[Cell]:
    """The derived cell, then its rivals."""
    derive = context.inputs.get("derive")
    rivals = read_json(derive / RIVALS) if derive and (derive / RIVALS).exists() else []
    cells = [Cell("the derived cell" if rivals else "the given cell", "first", genotype_of(context))]
    for rival in rivals:
        number = 1 + sum(each.origin == rival["origin"] for each in cells)
        cells.append(
            Cell(_TITLES[rival["origin"]].format(number), rival["origin"], Genotype.from_dict(rival))
        )
    return cells


def on_learned_stem(context: Context, stems: Stems | None) -> dict[str, Any]:
    """The `choice`, and the `cell_races`: of the cells, then under a budget of the winner's depths."""
    options, tune = context.settings[RetrainOptions], context.settings[TuneOptions]
    problem = RetrainProblem.make(options, context.data, stems.teacher if stems else None)
    steps, cells = trial_steps(context, problem), cells_of(context)
    limited, afforded = context.settings[TimeOptions].max_minutes is not None, context.allowance.of_usual
    if limited:
        cells = cells[: context.clocked("count.json", lambda: max(1, int(min(1, afforded) * len(cells))))]
    sizer = Sizer(problem.spec, tune, context.settings[BudgetOptions], timed=len(cells) > 1)
    course = track.Track(
        steps, functools.partial(trial, context, stems, problem), context.folder / "losses.json"
    )
    races: list[dict[str, Any]] = []

    def best_of(entries: Sequence[track.Entry]) -> track.Entry:
        if len(entries) > 1:
            races.append(course.race(entries))
            console.say(f"tune: chose {entries[races[-1]['winner']]['title']}")
        return entries[races[-1]["winner"] if len(entries) > 1 else 0]

    best = best_of(context.clocked("cells.json", lambda: sizer.entries(cells)))
    if sizer.limits.limited and (not limited or context.clocked("more.json", lambda: afforded > 0.5)):
        cell = next(each for each in cells if each.genotype.to_dict() == best["choice"]["genotype"])
        best = best_of([best, *context.clocked("depths.json", lambda: sizer.other_depths(cell, best))])
    labels = track.without_guesses(problem).labels if races else {"source": 0, "target": 0}
    candidates = best.get("candidates", []) if sizer.limits.limited else []
    return {"choice": best["choice"], "cell_races": races, "labels": labels, "candidates": candidates}


def rehearse(context: Context, stems: Stems | None) -> tuple[dict[str, Any], float, int]:
    """For a dry run: a likely choice, the seconds of the races, and the number of cells."""
    started, given, cells = time.perf_counter(), context.provenance["options"], cells_of(context)
    count = len(cells)
    if "derive" not in context.inputs and not given["genotype"]:
        space = SearchOptions.from_flags(given)
        operations = [name for name in space.operation_names if name != NONE]
        last = min(reversed(operations), key=lambda name: OPERATIONS[name].parameter_free)
        typical = chain(generator(0, "tune/typical"), space.nodes, last, operations, space.nodes)
        cells = [dataclasses.replace(cells[0], genotype=typical)]
        count += SEARCHED_RIVALS if given["derive_rivals"] is None else given["derive_rivals"]
    problem = RetrainProblem.make(
        context.settings[RetrainOptions], context.data, stems.teacher if stems else None
    )
    sizer = Sizer(problem.spec, context.settings[TuneOptions], context.settings[BudgetOptions], count > 1)
    (entry,) = sizer.entries(cells[:1])
    seconds, races = time.perf_counter() - started, [count] * (count > 1) + [3] * sizer.limits.limited
    if races:
        from components.tune import halving  # keras-tuner is slow to load

        started, task = time.perf_counter(), trial(context, stems, problem, entry)
        steps = task.length.steps * sum(map(halving.trials_in_all, races))
        seconds = estimates.estimate(task, started, steps, sum(races) - 1, sum(races) * seconds).seconds
    return entry["choice"], seconds, count


def trial_steps(context: Context, problem: RetrainProblem) -> int:
    return context.settings[TuneOptions].steps or min(track.MOST_STEPS, math.ceil(problem.length.steps / 4))


def trial(context: Context, stems: Stems | None, problem: RetrainProblem, entry: track.Entry) -> Retraining:
    options, steps = context.settings[RetrainOptions], trial_steps(context, problem)
    chosen = chosen_options(options, entry["choice"])
    spec = dataclasses.replace(problem.spec, cells=chosen.cells, channels=chosen.channels)
    short = track.without_guesses(dataclasses.replace(problem, spec=spec, length=Length(steps, steps)))
    options = dataclasses.replace(options, drop_path=0.0)
    return retraining(context, options, entry["choice"], stems, short)


@dataclasses.dataclass(frozen=True)
class Sizer:
    """Gives each cell the options' depth and about their cost, or what the budget leaves of them."""

    spec: NetworkSpec
    tune: TuneOptions
    gates: BudgetOptions
    timed: bool

    @property
    def limits(self) -> BudgetOptions:
        return budget.aimed_at(self.gates, self.tune.latency_ms)

    def entries(self, cells: Sequence[Cell]) -> list[track.Entry]:
        """The cells that fit at any size, each as deep as it can be."""
        depths = range(self._most_cells, self._fewest_cells - 1, -1)
        found = [entry for cell in cells if (entry := next(self._fitting(cell, depths), None))]
        return found or [self._smallest(cells[0])]

    def other_depths(self, cell: Cell, entry: track.Entry) -> list[track.Entry]:
        depth, most = entry["choice"]["retrain_cells"], self.tune.max_cells or math.inf
        depths = [each for each in (depth + 1, depth - 1) if self._fewest_cells <= each <= most]
        # Short trials flatter a shallow network, so one enters only for the width that it buys.
        return [
            each
            for each in self._fitting(cell, depths)
            if each["choice"]["retrain_cells"] > depth
            or each["choice"]["retrain_channels"] > entry["choice"]["retrain_channels"]
        ]

    def width(self, genotype: Genotype) -> int:
        """A cell with fewer nodes is wider, so that its convolutions cost about as much."""
        scaled = 4 * round(self.spec.channels * math.sqrt(_PRESET_NODES / genotype.nodes) / 4)
        usual = max(self.spec.channels, scaled * (genotype.nodes < _PRESET_NODES))
        return min(usual, self.tune.max_channels or usual)

    @property
    def _most_cells(self) -> int:
        return max(self._fewest_cells, min(self.spec.cells, self.tune.max_cells or self.spec.cells))

    @property
    def _fewest_cells(self) -> int:
        return budget.fewest_cells(self.spec, FEWEST_CELLS)

    def _fitting(self, cell: Cell, depths: Sequence[int]) -> Iterator[track.Entry]:
        for depth in depths:
            measure = functools.partial(self._measure(cell, self.limits), depth)
            found, measured = budget.widest(self.width(cell.genotype), measure)
            if found:
                yield {**_entry(cell, found), "candidates": list(map(dataclasses.asdict, measured))}

    def _smallest(self, cell: Cell) -> track.Entry:
        """Only a gate refuses it; --tune_latency_ms takes what comes nearest."""
        return _entry(cell, budget.require_smallest(self.spec, self._measure(cell, self.gates), FEWEST_CELLS))

    def _measure(self, cell: Cell, limits: BudgetOptions) -> Callable[[int, int], budget.Candidate]:
        return functools.partial(budget.measure, cell.genotype, self.spec, limits, timed=self.timed)


def _entry(cell: Cell, size: budget.Candidate) -> track.Entry:
    return {
        "title": f"{cell.title}, {size.cells} cells of {size.channels} channels",
        "origin": cell.origin,
        "choice": {
            "genotype": cell.genotype.to_dict(),
            "retrain_cells": size.cells,
            "retrain_channels": size.channels,
        },
        "parameters": size.parameters,
        "latency_ms": size.latency_ms,
    }


def bought(race: dict[str, Any]) -> str | None:
    """What a search bought, from the race of its cells against those that need none."""
    contestants = race["contestants"]

    def best(searched: bool) -> Any:
        own = [each for each in contestants if (each["origin"] in _SEARCHED) == searched]
        return min(own, key=lambda each: (-len(each["losses"]), each["losses"][-1]), default=None)

    def against(one: Any, other: Any) -> str:
        lead, ratio = track.lead(one["losses"], other["losses"]), one["latency_ms"] / other["latency_ms"]
        side = "less" if lead >= 0 else "more"
        return f"{abs(lead):.0%} {side} training loss than {other['title']}, at {ratio:.2f} times its latency"

    searched, unsearched, chosen = best(True), best(False), contestants[race["winner"]]
    if not searched or not unsearched:
        return None
    if chosen["origin"] in _SEARCHED:
        return f"The supernet's cell won the race, with {against(chosen, unsearched)}."
    return f"The supernet's cells lost the race: {chosen['title']} had {against(chosen, searched)}."
