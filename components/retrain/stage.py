"""Runs the retraining and writes the final model."""

import time

from components.assessment import shares
from components.core import console
from components.core.files import read_json, write_json
from components.core.randomness import generator
from components.core.shared_options import RuntimeOptions
from components.core.stage import Context, Estimate
from components.retrain import collapse
from components.training import distribute, estimates, loop, student
from components.training.options import RetrainOptions
from components.training.retraining import Retraining
from components.training.stems import Stems

_CHECKED_IMAGES, _COUNTED_IMAGES = 512, 2048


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
        history = loop.train(task, "retrain", context.folder, context.chief, seconds)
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
    write_json(context.folder / "summary.json", summary)
    for warning in warnings:
        console.warn(warning)


def estimate(context: Context) -> Estimate:
    started = time.perf_counter()
    task = _retraining(context, Stems.of(context, rehearsal=True))
    steps, images = task.length.steps, len(task.problem.source or ()) + len(task.problem.target or ())
    maps = student.map_seconds(task.network.feed, images, 2 * steps * task.options.batch_size)
    return estimates.estimate(task, started, steps, further_graphs=1.0, besides=maps)


def _retraining(context: Context, stems: Stems | None) -> Retraining:
    choice = read_json(context.inputs["tune"] / "choice.json") if "tune" in context.inputs else {}
    return student.retraining(context, context.settings[RetrainOptions], choice, stems, distribute.strategy())
