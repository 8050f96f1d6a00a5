"""Runs the retraining and writes the final model."""

import dataclasses
import time

from components import console
from components.files import read_json, write_json
from components.randomness import generator
from components.retrain import collapse
from components.shared_options import RuntimeOptions, SeedOptions
from components.stage import Context, Estimate
from components.training import cost, distribute, loop
from components.training.options import PrecisionOptions, RetrainOptions
from components.training.plan import genotype_of
from components.training.retraining import Retraining

_CHECKED_IMAGES = 512


def run(context: Context) -> None:
    with loop.explained_failures(context.settings[RetrainOptions]):
        task = _retraining(context)
        plan, seconds = task.plan, context.settings[RuntimeOptions].checkpoint_seconds
        if context.chief:
            console.say(f"retrain: on {plan.on}, adaptation {plan.adaptation}, {plan.spec.stem} stem")
        history = loop.train(task, "retrain", context.folder, context.chief, seconds)
        if not context.chief:
            return
        task.model().save(context.folder / "model.keras")
        rows = generator(0, "retrain/collapse").permutation(len(plan.calibration))[:_CHECKED_IMAGES]
        predicted = task.probabilities(plan.calibration[rows]).argmax(-1)
        warnings = collapse.warnings(history.curves.lines, predicted, plan.classes, plan.adapts)
        if plan.source and plan.domain == "target" and not plan.labels["target"]:
            warnings += collapse.statistics_warnings(*task.inference.accuracies(plan.source, _CHECKED_IMAGES))

    if task.options.on == "auto" and plan.on == "source" and context.data.subset("target", "train").labeled:
        warnings.append("The target's labels were not used. To learn from them, add --retrain_on=both.")
    summary = {
        "classes": plan.classes,
        "on": plan.on,
        "adaptation": plan.adaptation,
        "cells": plan.spec.cells,
        "channels": plan.spec.channels,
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
    task = _retraining(context)
    return cost.estimate(task, started, task.length.steps, further_graphs=1.0)


def _retraining(context: Context) -> Retraining:
    settings, options = context.settings, context.settings[RetrainOptions]
    if "tune" in context.inputs:
        choice = read_json(context.inputs["tune"] / "choice.json")
        options = dataclasses.replace(
            options, **{flag.removeprefix(options.prefix): choice[flag] for flag in choice}
        )
    seed, dtype = settings[SeedOptions].seed, settings[PrecisionOptions].dtype
    return Retraining(genotype_of(context), options, context.data, seed, distribute.strategy(), dtype)
