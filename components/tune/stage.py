"""Chooses the final network's size and hyperparameters, and writes them for retraining."""

import dataclasses
import functools
import math
import time
from pathlib import Path
from typing import Any

from components.core import console
from components.core.errors import GateError, InputError, RunError
from components.core.files import read_json, write_json
from components.core.shared_options import BudgetOptions, SeedOptions
from components.core.stage import Context, Estimate
from components.data.teacher import Teacher
from components.training import estimates, loop
from components.training.options import RetrainOptions
from components.training.problem import expected_problem, genotype_of
from components.training.retraining import Retraining
from components.training.stems import Stems
from components.training.student import chosen_options, retraining
from components.tune import TuneOptions, budget, cell_race, heats, race, scores
from models.genotype import Genotype
from models.operations import SKIP


def run(context: Context) -> None:
    started, stems = time.monotonic(), Stems.of(context)
    raced = heats.choose(context, stems) if stems and _races(context) else None
    if not raced and context.settings[TuneOptions].race and not _earlier(context):
        raced = cell_race.on_learned_stem(context, stems)
    sized = raced or context.clocked("size.json", lambda: _earlier(context) or _size(context))
    # AdaptNAS 0.1.0 wrote only `cells` and `channels`.
    choice = sized.get("choice") or _as_flags({name: sized[name] for name in ("cells", "channels")})
    summary: dict[str, Any] = {
        "score": None,
        "trials": [],
        "best": None,
        "labels": sized.get("labels", {"source": 0, "target": 0}),
        "warnings": [],
    }
    if context.settings[TuneOptions].trials:
        raced, summary = summary["labels"], _tune(context, stems, choice)
        summary["labels"] = {domain: max(raced[domain], summary["labels"][domain]) for domain in raced}
        summary["trials"] = [trial | {"values": _as_flags(trial["values"])} for trial in summary["trials"]]
        choice = choice | summary["trials"][summary["best"]]["values"]
    if stems and "stem" not in choice and context.settings[RetrainOptions].stem == "auto":
        summary["warnings"].append(
            "No pretrained stem fits the budget, so the model learns from scratch and is far less accurate."
        )
        console.warn(summary["warnings"][-1])
    if "race" in sized and sized["race"]["images"] < race.FEWEST_JUDGED:
        summary["warnings"].append(
            f"Only {sized['race']['images']} images judged the race, so luck had a say in it."
        )
    write_json(context.folder / "choice.json", choice)
    summary |= {"candidates": sized.get("candidates", []), "race": sized.get("race")}
    if races := sized.get("cell_races"):
        searched = read_json(context.inputs["derive"] / "summary.json")["origin"] == "search"
        summary |= {"cell_races": races, "bought": cell_race.bought(races[0]) if searched else None}
    write_json(context.folder / "summary.json", summary | {"seconds": time.monotonic() - started})


def foresee(context: Context) -> None:
    """Refuses a budget that no cell could meet. The smallest learned network is smaller than any stem."""
    if context.settings[TuneOptions].size_from:
        return
    spec = expected_problem(context.settings[RetrainOptions], context.data).spec
    if "derive" in context.inputs and len(cell_race.cells_of(context)) == 1:
        genotype = genotype_of(context)
    else:
        options = context.provenance["options"]
        nodes = 1 if options["genotype"] else options["search_nodes"]
        genotype = Genotype(((SKIP, 1),) * 2 * nodes, (("max_pool_3x3", 1),) * 2 * nodes)
    console.say("tune: checking the budget on the smallest network")
    measure = functools.partial(budget.measure, genotype, spec, context.settings[BudgetOptions])
    fewest = cell_race.FEWEST_CELLS if context.settings[TuneOptions].race else budget.FEWEST_CELLS
    budget.require_smallest(spec, measure, fewest)


def estimate(context: Context) -> Estimate:
    """Leaves a choice for retraining to rehearse with."""
    stems, trials = Stems.of(context, rehearsal=True), context.settings[TuneOptions].trials
    if stems and _races(context) and (rehearsed := heats.rehearse(context, stems)):
        choice, seconds, count = rehearsed
        note = f"a race of {count} networks; retraining is timed for one with the most cells"
    elif context.settings[TuneOptions].race and not _earlier(context):
        choice, seconds, count = cell_race.rehearse(context, stems)
        note = f"a race of {count} cells; retraining is timed for a typical one" if count > 1 else ""
    else:
        started = time.perf_counter()
        sized = _earlier(context) or _size(context)
        choice, seconds = sized["choice"], time.perf_counter() - started
        allowed = "the budget allows {retrain_cells} cells of {retrain_channels} channels"
        note = allowed.format(**choice) if sized.get("candidates") else ""
    write_json(context.folder / "choice.json", choice)
    if not trials:
        return Estimate(seconds, note=note, stands_in=True)
    started, task = time.perf_counter(), _trial_task(context, stems, choice)
    found = estimates.estimate(task, started, trials * task.length.steps, further_graphs=1.0, besides=seconds)
    return dataclasses.replace(found, stands_in=True)


def _as_flags(values: dict[str, Any]) -> dict[str, Any]:
    return {RetrainOptions.prefix + name: value for name, value in values.items()}


def _races(context: Context) -> bool:
    return context.settings[RetrainOptions].stem == "auto" and not context.settings[TuneOptions].size_from


def _earlier(context: Context) -> dict[str, Any] | None:
    earlier, options = context.settings[TuneOptions].size_from, context.settings[RetrainOptions]
    teacher = Teacher.among(context.inputs)
    if not earlier or not (
        teacher or context.settings[BudgetOptions].limited or context.settings[TuneOptions].race
    ):
        return None
    try:
        saved = read_json(Path(earlier))
        choice = {key: saved[key] for key in saved if key in ("stem", "retrain_cells", "retrain_channels")}
        chosen_options(options, choice)
        if "genotype" in saved and len(cell_race.cells_of(context)) > 1:  # a given cell stays given
            choice["genotype"] = Genotype.from_dict(saved["genotype"]).to_dict()
        if "stem" not in choice:
            RetrainOptions(cells=choice["retrain_cells"], channels=choice["retrain_channels"])
        elif not teacher or teacher.stem_from(choice["stem"]).size not in context.data.sizes:
            raise ValueError("this run lacks its pretrained stem")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"--tune_size_from={earlier} must be a run's tune/choice.json: {error}") from None
    return {"choice": choice}


def _size(context: Context) -> dict[str, Any]:
    """The depth and width on a learned stem."""
    options = context.settings[RetrainOptions]
    limits = budget.aimed_at(context.settings[BudgetOptions], context.settings[TuneOptions].latency_ms)
    if not limits.limited:
        return {"choice": _as_flags({"cells": options.cells, "channels": options.channels})}
    spec = expected_problem(options, context.data).spec
    measure = functools.partial(budget.measure, genotype_of(context), spec)
    try:
        best, candidates = budget.fit(spec, functools.partial(measure, limits))
    except GateError:  # it stands only if a gate, and not --tune_latency_ms, was to blame
        best = budget.require_smallest(spec, functools.partial(measure, context.settings[BudgetOptions]))
        candidates = [best]
    return {
        "choice": _as_flags({"cells": best.cells, "channels": best.channels}),
        "candidates": list(map(dataclasses.asdict, candidates)),
    }


def _trial_task(context: Context, stems: Stems | None, choice: dict[str, Any]) -> Retraining:
    options = context.settings[RetrainOptions]
    steps = context.settings[TuneOptions].steps or math.ceil(
        expected_problem(options, context.data).length.steps / 4
    )
    # Built with some drop-path, so that the one graph has room for any.
    short = dataclasses.replace(options, steps=steps, drop_path=0.1)
    return retraining(context, short, choice, stems)


def _tune(context: Context, stems: Stems | None, choice: dict[str, Any]) -> dict[str, Any]:
    from components.tune import trials  # keras-tuner is slow to load, and most runs tune nothing

    options, count = context.settings[RetrainOptions], context.settings[TuneOptions].trials
    task = _trial_task(context, stems, choice)
    judged = scores.for_the_target(task.problem, context.data)
    name, validation = scores.choose(judged.validation, judged)
    given = trials.tuned_values(options, context.data.picks.cutout, task.problem.adapts)

    def run_trial(values: dict[str, Any], index: int) -> float:
        task.restart(dataclasses.replace(task.options, **values))
        loop.train(task, f"trial {index + 1} of {count}", folder=None)
        task.inference.model()
        score = scores.score(name, task.probabilities(validation), validation.labels)
        if not math.isfinite(score):
            raise RunError(f"The {name} is not finite.")
        console.say(
            f"tune: {name} {score:.4f} with "
            + ", ".join(f"{key}={value:.3g}" for key, value in values.items())
        )
        return score

    seed, record = context.settings[SeedOptions].seed, context.folder / "trials.json"
    done = trials.search(given, count, seed, run_trial, record, trials.RANDOM_TRIALS)
    best = scores.best_trial(name, [trial["score"] for trial in done])
    warnings = []
    if name != scores.ACCURACY:
        warnings.append(
            f"Too few validation labels to tune by accuracy: trials were ranked by {name}, a proxy."
        )
    labels = task.problem.labels
    labels[validation.domain] += len(validation) if name == scores.ACCURACY else 0
    return {"score": name, "trials": done, "best": best, "labels": labels, "warnings": warnings}
