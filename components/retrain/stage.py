"""Runs the retraining and writes the final model."""

import time

from components import console
from components.files import read_json, write_json
from components.randomness import generator
from components.retrain import collapse
from components.shared_options import RuntimeOptions
from components.stage import Context, Estimate
from components.training import cost, distribute, loop, student
from components.training.options import RetrainOptions
from components.training.retraining import Retraining
from components.training.stems import Stems

_CHECKED_IMAGES = 512


def run(context: Context) -> None:
    with loop.explained_failures(context.settings[RetrainOptions]):
        task = _retraining(context, Stems.of(context))
        if task.maps:
            task.maps.evict_others()
        stem = task.maps.stem if task.maps else None
        plan, seconds = task.plan, context.settings[RuntimeOptions].checkpoint_seconds
        if context.chief:
            console.say(
                f"retrain: on {plan.on}, adaptation {plan.adaptation}, {stem or plan.spec.stem + ' stem'}"
            )
        history = loop.train(task, "retrain", context.folder, context.chief, seconds)
        if not context.chief:
            return
        task.model().save(context.folder / "model.keras")
        rows = generator(0, "retrain/collapse").permutation(len(plan.calibration))[:_CHECKED_IMAGES]
        predicted = task.probabilities(plan.calibration[rows]).argmax(-1)
        warnings = collapse.warnings(history.curves.lines, predicted, plan.classes, plan.adapts)
        if plan.source and plan.domain == "target" and not plan.labels["target"] and not plan.joint:
            warnings += collapse.statistics_warnings(*task.inference.accuracies(plan.source, _CHECKED_IMAGES))

    if task.options.on == "auto" and plan.on == "source" and context.data.subset("target", "train").labeled:
        warnings.append("The target's labels were not used. To learn from them, add --retrain_on=both.")
    summary = {
        "classes": plan.classes,
        "on": plan.on,
        "adaptation": plan.adaptation,
        "cells": plan.spec.cells,
        "channels": plan.spec.channels,
        **({"stem": stem.to_dict() | {"title": str(stem)}} if stem else {}),
        "steps": history.step,
        "seconds": history.seconds,
        "labels": plan.labels,
        "warnings": warnings,
    }
    write_json(context.folder / "summary.json", summary)
    for warning in warnings:
        console.warn(warning)


def estimate(context: Context) -> Estimate:
    started = time.perf_counter()
    task = _retraining(context, Stems.of(context, rehearsal=True))
    steps, images = task.length.steps, len(task.plan.source or ()) + len(task.plan.target or ())
    maps = student.map_seconds(task.network.feed, images, 2 * steps * task.options.batch_size)
    return cost.estimate(task, started, steps, further_graphs=1.0, besides=maps)


def _retraining(context: Context, stems: Stems | None) -> Retraining:
    choice = read_json(context.inputs["tune"] / "choice.json") if "tune" in context.inputs else {}
    return student.retraining(context, context.settings[RetrainOptions], choice, stems, distribute.strategy())
