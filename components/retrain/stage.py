"""Runs the retraining and writes the final model."""

import dataclasses
import time
from typing import Any

import numpy as np

from components.assessment import shares
from components.core import console
from components.core.files import read_json, write_json
from components.core.randomness import generator
from components.core.shared_options import RuntimeOptions, TimeOptions
from components.core.stage import Context, Estimate
from components.data.map_feed import MOST_VIEWS, MapFeed
from components.data.store import DOMAINS
from components.retrain import collapse, continuing
from components.training import estimates, forecasts, loop, student
from components.training.options import RetrainOptions
from components.training.pace import Pace
from components.training.problem import expected_problem
from components.training.retraining import Retraining
from components.training.stems import Stems

_CHECKED_IMAGES, _COUNTED_IMAGES = 512, 2048
_STRETCH = 8  # how far --max_minutes may lengthen a training
_MAPS_SHARE = 0.4  # of its time


def run(context: Context) -> None:
    with loop.explained_failures(context.settings[RetrainOptions]):
        task = _retraining(context, Stems.of(context))
        if task.maps:
            task.maps.evict_others()
        stem = task.maps.stem if task.maps else None
        problem, seconds = task.problem, context.settings[RuntimeOptions].checkpoint_seconds
        if context.chief:
            title = stem or f"{problem.spec.stem} stem"
            console.say(f"retrain: on {problem.on}, adaptation {problem.adaptation}, {title}")
        pace = Pace.of(context, required=[problem.survey_steps - 1])
        history = loop.train(task, "retrain", context.folder, context.chief, seconds, pace)
        if not context.chief:
            return
        task.model().save(context.folder / "model.keras")
        write_json(context.folder / "genotype.json", task.network.genotype.to_dict())
        rows = generator(0, "retrain/collapse").permutation(len(problem.train))[:_CHECKED_IMAGES]
        predicted = task.probabilities(problem.train[rows]).argmax(-1)
        warnings = collapse.warnings(history.curves.lines, predicted, problem.classes, problem.adapts)
        if (
            problem.source
            and problem.domain == "target"
            and not problem.labels["target"]
            and not problem.joint
        ):
            warnings += collapse.statistics_warnings(
                *task.inference.accuracies(problem.source, _CHECKED_IMAGES)
            )
        target = context.data.subset("target", "train")[:_COUNTED_IMAGES]
        counted = target and not context.data.classes_differ
        found = shares.estimate(task.probabilities(target).argmax(-1), problem.classes) if counted else None

    if (
        task.options.on == "auto"
        and problem.on == "source"
        and context.data.subset("target", "train").labeled
    ):
        warnings.append("The target's labels were not used. To learn from them, add --retrain_on=both.")
    summary = {
        "classes": problem.classes,
        "on": problem.on,
        "adaptation": problem.adaptation,
        "cells": problem.spec.cells,
        "channels": problem.spec.channels,
        **({"stem": stem.to_dict() | {"title": str(stem)}} if stem else {}),
        "steps": history.step,
        "seconds": history.seconds,
        "labels": problem.labels,
        "target_shares": found,
        "warnings": warnings,
    }
    if pace and isinstance(task.network.feed, MapFeed):
        summary["views"] = task.network.feed.view_count
    if context.parent:
        earlier = read_json(context.parent / "retrain/summary.json")
        summary["first_steps"] = earlier.get("first_steps", earlier["steps"])
    write_json(context.folder / "summary.json", summary)
    for warning in warnings:
        console.warn(warning)


def estimate(context: Context) -> Estimate:
    started = time.perf_counter()
    task = _retraining(context, Stems.of(context, rehearsal=True), rehearsal=True)
    steps, images = task.length.steps, len(task.problem.source or ()) + len(task.problem.target or ())
    maps = student.map_seconds(task.network.feed, images, 2 * steps * task.options.batch_size)
    return estimates.estimate(task, started, steps, further_graphs=1.0, besides=maps)


def _retraining(context: Context, stems: Stems | None, rehearsal: bool = False) -> Retraining:
    choice = read_json(context.inputs["tune"] / "choice.json") if "tune" in context.inputs else {}
    options, views = context.settings[RetrainOptions], MOST_VIEWS
    if context.parent:
        views = continuing.views_after(context.parent / "retrain")
        options = continuing.options_for(
            student.chosen_options(options, choice), forecasts.update_steps(context)
        )
        choice = {key: value for key, value in choice.items() if key != "retrain_learning_rate"}
    elif context.settings[TimeOptions].max_minutes is not None and not rehearsal:
        options, views = _for_the_time(context, options, choice, stems)
    task = student.retraining(context, options, choice, stems, most_views=views, distributed=True)
    if context.parent:
        continuing.start_from(task, context.parent / "retrain")
    return task


def _for_the_time(
    context: Context, options: RetrainOptions, choice: dict[str, Any], stems: Stems | None
) -> tuple[RetrainOptions, int]:
    """More steps than the time holds, unless they were given or gain nothing; and the views it affords."""
    if choice["retrain_cells"] and not options.steps:
        steps = expected_problem(options, context.data).length.steps
        options = dataclasses.replace(options, steps=_STRETCH * steps)
    if not stems or "stem" not in choice or stems.teacher.stem_from(choice["stem"]) == stems.teacher.stem:
        return options, 1 if "stem" in choice else MOST_VIEWS

    def views() -> int:
        images = sum(len(context.data.subset(domain, "train")) for domain in DOMAINS)
        seconds = images * stems.maps(stems.teacher.stem_from(choice["stem"])).seconds_an_image()
        return int(np.clip(_MAPS_SHARE * context.allowance.seconds / seconds, 1, MOST_VIEWS))

    return options, context.clocked("views.json", views)
