"""Stores the final network's answers, then writes its scores and the verdict."""

import dataclasses
import time

import numpy as np

from components.assessment import drift, verdict
from components.assessment.assess import assess
from components.assessment.stored import Stored
from components.core.files import write_json
from components.core.stage import Context, Estimate
from components.data.store import DOMAINS
from components.data.teacher import Teacher
from components.evaluate import CHOOSERS, before, doubts, recording, scores
from components.evaluate.passes import Passes
from models.cost import multiply_adds, parameters

_TYPICAL_START, _TYPICAL_PIXELS_A_SECOND = 3, 3e5  # for 5 cells of 8 channels on one core


def run(context: Context) -> None:
    teacher = Teacher.among(context.inputs)
    passes, trained = Passes.of(context.inputs["retrain"], teacher)
    model = passes.model
    stored = Stored(context.folder, context.data.at(passes.size), tuple(trained["classes"]))
    recording.record(passes, stored)
    metrics = {"parameters": parameters(model), "multiply_adds": multiply_adds(model), "classes": stored.head}
    warned = [(name, text) for name, folder in context.inputs.items() for text in doubts(name, folder)]
    grave = [each for each in warned if each[0] not in CHOOSERS]
    recording.record_views(passes, stored)
    calibration, found = assess(stored, teacher, trained, grave, [x for x in warned if x not in grave])
    stored = dataclasses.replace(stored, temperature=calibration["temperature"])
    recording.reference(passes, stored).save(context.folder / drift.FILE)
    write_json(context.folder / verdict.FILE, found)
    metrics["calibration"] = calibration
    metrics |= scores.scores(stored, teacher)
    if context.parent:
        metrics["update"] = before.comparison(context.parent, stored, teacher)
    write_json(context.folder / "metrics.json", metrics)
    write_json(context.folder / "summary.json", {"warnings": scores.warnings(metrics)})


def estimate(context: Context) -> Estimate:
    """Times one batch of the final network, where it exists already."""
    data = context.data
    count = sum(len(data.subset(domain, split)) for domain in DOMAINS for split in scores.SPLITS)
    count += recording.further_images(data)
    if "retrain" not in context.inputs and (teacher := Teacher.among(context.inputs)):
        return Estimate(count * teacher.summary["seconds_an_image"], note="at most")
    if "retrain" not in context.inputs:
        seconds = _TYPICAL_START + count * data.image_size**2 / _TYPICAL_PIXELS_A_SECOND
        return Estimate(seconds, note="typical of 5 cells of 8 channels; not timed")
    marks = [time.monotonic()]
    passes = Passes.of(context.inputs["retrain"], None)[0]
    images = data.at(passes.size).subset("source", "train")[: passes.batch_size]
    for _ in range(2):  # the first call also traces
        passes.plain(images)
        marks.append(time.monotonic())
    start, batch = np.diff(marks)
    return Estimate(float(start + batch * count / len(images)), note="timed on one batch")
