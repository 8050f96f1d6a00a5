"""Chooses the final network's size and hyperparameters, and writes them for retraining."""

import dataclasses
import functools
import math
import time
from pathlib import Path
from typing import Any

from components import console
from components.errors import InputError, RunError
from components.files import read_json, write_json
from components.shared_options import BudgetOptions, SeedOptions
from components.stage import Context, Estimate
from components.training import cost, distribute, loop
from components.training.options import PrecisionOptions, RetrainOptions
from components.training.plan import RetrainPlan, genotype_of
from components.training.retraining import Retraining
from components.tune import TuneOptions, budget, scores


def run(context: Context) -> None:
    started, options = time.monotonic(), context.settings[RetrainOptions]
    # Saved before the trials: a second timing could choose another size, and void them.
    if not (context.folder / "size.json").exists():
        write_json(context.folder / "size.json", _size(context))
    sized = read_json(context.folder / "size.json")
    choice = {"cells": sized["cells"], "channels": sized["channels"]}
    summary: dict[str, Any] = {
        "score": None,
        "trials": [],
        "best": None,
        "labels": {"source": 0, "target": 0},
        "warnings": [],
    }
    if context.settings[TuneOptions].trials:
        summary = _tune(context, dataclasses.replace(options, **choice))
        choice |= summary["trials"][summary["best"]]["values"]
        summary["trials"] = [trial | {"values": _as_flags(trial["values"])} for trial in summary["trials"]]
    write_json(context.folder / "choice.json", _as_flags(choice))
    summary |= {"candidates": sized["candidates"], "seconds": time.monotonic() - started}
    write_json(context.folder / "summary.json", summary)


def estimate(context: Context) -> Estimate:
    started, trials = time.perf_counter(), context.settings[TuneOptions].trials
    sized = _size(context)
    size = {"cells": sized["cells"], "channels": sized["channels"]}
    if not trials:
        note = (
            "the budget allows {cells} cells of {channels} channels".format(**size)
            if sized["candidates"]
            else ""
        )
        return Estimate(time.perf_counter() - started, note=note)
    task = _trial_task(context, dataclasses.replace(context.settings[RetrainOptions], **size))
    return cost.estimate(task, started, trials * task.length.steps, further_graphs=1.0)


def _as_flags(values: dict[str, Any]) -> dict[str, Any]:
    return {RetrainOptions.prefix + name: value for name, value in values.items()}


def _size(context: Context) -> dict[str, Any]:
    options, limits = context.settings[RetrainOptions], context.settings[BudgetOptions]
    if limits.max_latency_ms is None and limits.max_parameters is None:
        return {"cells": options.cells, "channels": options.channels, "candidates": []}
    if earlier := context.settings[TuneOptions].size_from:
        try:
            choice = read_json(Path(earlier))
            saved = RetrainOptions(cells=choice["retrain_cells"], channels=choice["retrain_channels"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"--tune_size_from={earlier} must be a run's tune/choice.json: {error}"
            ) from None
        return {"cells": saved.cells, "channels": saved.channels, "candidates": []}
    spec = RetrainPlan.make(options, context.data).spec
    best, candidates = budget.fit(spec, functools.partial(budget.measure, genotype_of(context), spec, limits))
    return {
        "cells": best.cells,
        "channels": best.channels,
        "candidates": list(map(dataclasses.asdict, candidates)),
    }


def _trial_task(context: Context, options: RetrainOptions) -> Retraining:
    settings = context.settings
    steps = settings[TuneOptions].steps or math.ceil(RetrainPlan.make(options, context.data).length.steps / 4)
    # Built with some drop-path, so that the one graph has room for any.
    short = dataclasses.replace(options, steps=steps, drop_path=0.1)
    seed, dtype = settings[SeedOptions].seed, settings[PrecisionOptions].dtype
    return Retraining(genotype_of(context), short, context.data, seed, distribute.local_strategy(), dtype)


def _tune(context: Context, options: RetrainOptions) -> dict[str, Any]:
    from components.tune import trials  # keras-tuner is slow to load, and most runs tune nothing

    task, count = _trial_task(context, options), context.settings[TuneOptions].trials
    name, validation = scores.choose(task.plan.validation)
    given = trials.tuned_values(options, context.data.picks.cutout, task.plan.adapts)

    def run_trial(values: dict[str, Any], index: int) -> float:
        task.restart(dataclasses.replace(task.options, **values))
        loop.train(task, f"trial {index + 1} of {count}", folder=None)
        task.model()
        score = scores.score(name, task.probabilities(validation), validation.labels)
        if not math.isfinite(score):
            raise RunError(f"The {name} is not finite.")
        console.say(
            f"tune: {name} {score:.4f} with "
            + ", ".join(f"{key}={value:.3g}" for key, value in values.items())
        )
        return score

    done = trials.search(
        given, count, context.settings[SeedOptions].seed, run_trial, context.folder / "trials.json"
    )
    best = max(
        (index for index, trial in enumerate(done) if not trial["error"]), key=lambda i: done[i]["score"]
    )
    warnings = []
    if name != scores.ACCURACY:
        warnings.append(
            f"Too few validation labels to tune by accuracy: trials were ranked by {name}, a proxy."
        )
    labels = task.plan.labels
    labels[task.plan.domain] += len(validation) if name == scores.ACCURACY else 0
    return {"score": name, "trials": done, "best": best, "labels": labels, "warnings": warnings}
