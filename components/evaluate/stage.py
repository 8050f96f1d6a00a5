"""Stores the final network's answers, then writes its scores and the verdict."""

import dataclasses

import numpy as np

from components.assessment import assess, drift, recall, verdict
from components.assessment.options import RequirementOptions
from components.assessment.stored import Stored
from components.core import console
from components.core.files import write_json
from components.core.stage import Context
from components.core.text import printable
from components.data.teacher import Teacher
from components.evaluate import CHOOSERS, before, doubts, recording, requirement, scores
from components.evaluate.passes import Passes
from export import decision
from models.cost import multiply_adds, parameters


def run(context: Context) -> None:
    teacher = Teacher.among(context.inputs)
    passes, trained = Passes.of(context.inputs["retrain"], teacher)
    model = passes.model
    stored = Stored(context.folder, context.data.at(passes.size), tuple(trained["classes"]))
    required = context.settings[RequirementOptions]
    shares, sample = required.recalls(stored.head), recording.Sample.of(passes, stored)
    decided = sample.familiar(teacher, len(stored.head))
    recording.record(passes, stored, decided)
    recording.record_views(passes, stored)
    sample.save_examples(stored)
    signs, estimated = assess.estimated(stored, teacher, trained)
    calibration = assess.calibrated(stored, estimated)
    stored = dataclasses.replace(stored, temperature=calibration["temperature"])
    fit = requirement.fitted(context, stored, trained, shares) if shares else None
    decided = dataclasses.replace(decided, weights=fit.weights) if fit else decided
    decided.save(context.folder / decision.FILE)
    stored = dataclasses.replace(stored, weights=decided.weights)
    sample.reference(stored).save(context.folder / drift.FILE)

    metrics = {"parameters": parameters(model), "multiply_adds": multiply_adds(model), "classes": stored.head}
    metrics |= {"calibration": calibration, **scores.scores(stored, teacher)}
    metrics["required"] = requirement.described(stored, fit, shares) if fit else {}
    warned = [(name, text) for name, folder in context.inputs.items() for text in doubts(name, folder)]
    found = assess.assess(
        stored,
        teacher,
        trained,
        signs,
        estimated,
        bar=verdict.GOOD if required.min_accuracy is None else required.min_accuracy,
        required=metrics["required"],
        warnings=[each for each in warned if each[0] not in CHOOSERS],
        remarks=[each for each in warned if each[0] in CHOOSERS],
    )
    write_json(context.folder / verdict.FILE, found)
    if context.parent:
        metrics["update"] = before.Comparison(context, stored, teacher).result(passes, trained, shares)
    write_json(context.folder / "metrics.json", metrics)
    write_json(context.folder / "summary.json", {"warnings": scores.warnings(metrics)})


def foresee(context: Context) -> None:
    """Says what the proof of each recall will cost. Picked labels are no guide to a class's share."""
    data = context.data
    labels = data.subset("target", "test").labeled.labels
    labels = labels if len(labels) >= verdict.ENOUGH_LABELS else data.subset("source", "train").labeled.labels
    for label, share in context.settings[RequirementOptions].recalls(data.classes).items():
        console.say(printable(recall.cost(data.classes[label], share, float(np.mean(labels == label)))))
