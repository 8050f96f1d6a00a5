"""Stores the final network's answers, then writes its scores and the verdict."""

import dataclasses

from components.assessment import drift, verdict
from components.assessment.assess import assess
from components.assessment.stored import Stored
from components.core.files import write_json
from components.core.stage import Context
from components.data.teacher import Teacher
from components.evaluate import CHOOSERS, before, doubts, recording, scores
from components.evaluate.passes import Passes
from models.cost import multiply_adds, parameters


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
        metrics["update"] = before.Comparison(context, stored, teacher).result(passes, trained)
    write_json(context.folder / "metrics.json", metrics)
    write_json(context.folder / "summary.json", {"warnings": scores.warnings(metrics)})
