"""Chooses the network on a pretrained stem: times the contestants, races them and records the result."""

import dataclasses
import functools
import gc
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras

from components.core import console
from components.core.files import read_progress, write_json
from components.core.shared_options import BudgetOptions, TimeOptions
from components.core.stage import Context
from components.data.store import DOMAINS
from components.training import loop
from components.training.options import Length, RetrainOptions
from components.training.problem import RetrainProblem, genotype_of
from components.training.stems import Stems
from components.training.student import chosen_options, retraining
from components.tune import TuneOptions, budget, cell_race, race, scores, track
from components.tune.lineup import Contestant, Limits, lineup
from models.genotype import Genotype
from models.network import on_stem

_TYPICAL_TRIAL_SECONDS = {False: 8, True: 50}  # without cells and with, maps aside
_TYPICAL_IMAGES = 1400
_LEAST_SHARE = 0.4  # of its usual time; with less, timing the contestants would take most of it


def choose(context: Context, stems: Stems) -> dict[str, Any] | None:
    """The winner's `choice` and the `race` for the summary. None if no pretrained stem fits the budget."""
    given, own = context.settings[TuneOptions], Contestant(stems.teacher.stem)
    free = not (_limits(context).limited or given.needs_cells) and own.stem.size in context.data.input_sizes
    if free and not _has_time(context, "race", lambda: context.allowance.of_usual > _LEAST_SHARE):
        console.say(f"tune: --max_minutes leaves no time for a race, so the model is {own}")
        return {"choice": own.choice()}
    entered = context.clocked("contestants.json", lambda: entrants(context, stems))
    if not entered:
        return None
    record, course = context.folder / "heats.json", _course(context, stems)
    outcomes = read_progress(record) or {}

    def result(each: Mapping[str, Any]) -> dict[str, Any]:
        if each["title"] not in outcomes:
            console.say(f"tune: trial {len(outcomes) + 1}: {each['title']}")
            outcome = outcomes[each["title"]] = _trial(context, stems, course, each["choice"])
            _release()
            write_json(record, outcomes)
            console.say(f"tune: {course.score} {outcome['score']:.1%}")
        return {**each, **outcomes[each["title"]]}

    def affordable(each: Mapping[str, Any]) -> bool:
        """Retraining needs the winner's maps of all other images too."""
        images = sum(len(context.data.everything(domain)) for domain in DOMAINS)
        return _trial_seconds(each, stems, images) < context.allowance.seconds

    if context.settings[TimeOptions].max_minutes is not None:
        entered.sort(key=lambda each: _trial_seconds(each, stems, _TYPICAL_IMAGES, threads=1))
    results, limited = [], _limits(context).limited
    for index, each in enumerate(entered):
        if not index or _has_time(context, str(index), functools.partial(affordable, each)):
            results.append(result(each))
    best, cell_races = race.winner(results, limited), []
    leader = next(each for each in entered if each["title"] == results[best]["title"])
    raced = given.race and leader["choice"]["retrain_cells"]
    if raced and _has_time(
        context, "cells", lambda: context.allowance.seconds > 3 * _TYPICAL_TRIAL_SECONDS[True]
    ):
        rivals = context.clocked("rivals.json", lambda: _rivals(context, stems, leader))
        if len(rivals) > 1:
            cell_races.append(_race_cells(context, stems, course, rivals))
            # A low training loss on few images may be rote, so the winner must also pass a trial.
            if cell_races[0]["winner"]:
                results.append(result(rivals[cell_races[0]["winner"]]))
                best = race.winner(results, limited)
                cell_races[0]["winner"] *= best == len(results) - 1
    console.say(f"tune: chose {results[best]['title']}")
    labels = course.problem.labels
    labels[course.judged.domain] += course.labels_judged
    summary = {
        "score": course.score,
        "images": len(course.judged),
        "contestants": [{key: each[key] for key in each if key != "hits"} for each in results],
        "winner": best,
        "cells": race.cells_gain(results),
        "labels": labels,
    }
    return {"choice": results[best]["choice"], "race": summary, "cell_races": cell_races, "labels": labels}


def _has_time(context: Context, what: str, decide: Callable[[], bool]) -> bool:
    return context.settings[TimeOptions].max_minutes is None or context.clocked(f"pace/{what}.json", decide)


def _trial_seconds(
    entrant: Mapping[str, Any], stems: Stems, images: int, threads: int | None = None
) -> float:
    cells = bool(entrant["choice"]["retrain_cells"])
    embedded = stems.teacher.stem_from(entrant["choice"]["stem"]) == stems.teacher.stem
    passes = 0 if embedded else images * (race.VIEWS if cells else 1)
    return passes * entrant["latency_ms"] / 1000 / (threads or stems.threads) + _TYPICAL_TRIAL_SECONDS[cells]


def entrants(context: Context, stems: Stems) -> list[dict[str, Any]]:
    """The contestants that fit the budget, with their costs."""
    found = _fitting(context, stems, _limits(context))
    if found or context.settings[TuneOptions].latency_ms is None:
        return found
    # An aim that nothing meets is no reason to do without a stem.
    gated = _fitting(context, stems, context.settings[BudgetOptions], context.data.input_sizes[:1])
    return sorted(gated, key=lambda each: each["latency_ms"])[:1]


def _fitting(
    context: Context, stems: Stems, limits: BudgetOptions, sizes: Sequence[int] = ()
) -> list[dict[str, Any]]:
    tune = context.settings[TuneOptions]
    costs = functools.cache(functools.partial(_costs, context, stems, limits, genotype_of(context)))
    sizes = sizes or context.data.input_sizes
    if context.settings[TimeOptions].max_minutes is not None:  # which may have shrunk the teacher's images
        sizes = [size for size in sizes if size <= stems.teacher.stem.size]
    room = Limits(sizes, tune.max_cells, tune.max_channels, limits.limited)
    return [
        {"title": str(each), "choice": each.choice(), **dataclasses.asdict(costs(each))}
        for each in lineup(list(stems.teacher.networks.values()), room, lambda each: costs(each).fits)
        if each.cells or not tune.needs_cells
    ]


def _limits(context: Context) -> BudgetOptions:
    return budget.aimed_at(context.settings[BudgetOptions], context.settings[TuneOptions].latency_ms)


def _costs(
    context: Context, stems: Stems, limits: BudgetOptions, genotype: Genotype, contestant: Contestant
) -> budget.Costs:
    options = context.settings[RetrainOptions]
    classes = len(RetrainProblem.make(options, context.data, stems.teacher).classes)
    spec = chosen_options(options, contestant.choice()).spec_on((1, 1, 1), classes, contestant.cells)
    found = budget.costs(on_stem(contestant.stem, genotype, spec), limits, str(contestant), timed=True)
    _release()
    return found


def _rivals(context: Context, stems: Stems, leader: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The leader, and each other cell on its stem, narrower if it must be."""
    choice, (derived, *others) = leader["choice"], cell_race.cells_of(context)
    stem, found = stems.teacher.stem_from(choice["stem"]), [{**leader, "origin": derived.origin}]
    for cell in others:
        for width in (choice["retrain_channels"], max(2, choice["retrain_channels"] // 2)):
            each = Contestant(stem, choice["retrain_cells"], width)
            if (costs := _costs(context, stems, _limits(context), cell.genotype, each)).fits:
                own = each.choice() | {"genotype": cell.genotype.to_dict()}
                named = {"title": f"{cell.title} on {each}", "origin": cell.origin, "choice": own}
                found.append(named | dataclasses.asdict(costs))
                break
    return found


def _race_cells(
    context: Context, stems: Stems, course: race.Course, entries: list[dict[str, Any]]
) -> dict[str, Any]:
    steps, options = math.ceil(course.problem.length.steps / 2), context.settings[RetrainOptions]
    problem = track.without_guesses(dataclasses.replace(course.problem, length=Length(steps, steps)))

    def trial(entry: track.Entry) -> loop.Task:
        return retraining(context, options, entry["choice"], stems, problem, race.VIEWS)

    return track.Track(steps, trial, context.folder / "losses.json").race(entries)


def rehearse(context: Context, stems: Stems) -> tuple[dict[str, Any], float, int] | None:
    """For a dry run: the dearest contestant's choice, the seconds of the whole race, and the contestants."""
    started, found, course = time.perf_counter(), entrants(context, stems), _course(context, stems)
    if not found:
        return None
    images = len(course.problem.source or ()) + len(course.problem.target or ()) + len(course.judged)
    seconds = time.perf_counter() - started + sum(_trial_seconds(each, stems, images) for each in found)
    dearest = max(found, key=lambda each: (each["choice"]["retrain_cells"], each["multiply_adds"]))
    return dearest["choice"], seconds, len(found)


def _course(context: Context, stems: Stems) -> race.Course:
    problem = RetrainProblem.make(context.settings[RetrainOptions], context.data, stems.teacher)
    problem = scores.for_the_target(problem, context.data)
    steps = context.settings[TuneOptions].steps or min(race.MOST_STEPS, math.ceil(problem.length.steps / 2))
    return race.Course.make(dataclasses.replace(problem, length=Length(steps, steps)))


def _trial(context: Context, stems: Stems, course: race.Course, choice: dict[str, Any]) -> dict[str, Any]:
    options, views = context.settings[RetrainOptions], race.VIEWS if choice["retrain_cells"] else 1
    task = retraining(context, options, choice, stems, course.problem, views)
    loop.train(task, "trial", folder=None)
    task.inference.model()
    hits = task.probabilities(course.judged).argmax(1) == course.judged.labels
    return {"score": float(hits.mean()), "hits": "".join(map(str, hits.astype(int)))}


def _release() -> None:
    """A model is a web of cycles around a copy of the stem's weights."""
    keras.utils.clear_session(free_memory=False)
    gc.collect()
