"""Stores the final network's answers, then writes its scores and the verdict."""

import dataclasses
from typing import Any

import numpy as np

from components.assessment import calibration, drift, recall, verdict
from components.assessment.options import RequirementOptions
from components.assessment.stored import Stored
from components.core import console
from components.core.files import write_json
from components.core.stage import Context
from components.core.text import printable
from components.data.teacher import Teacher
from components.evaluate import before, evidence, recording, requirement, scores
from components.evaluate.passes import Passes
from export import decision
from models.cost import multiply_adds, parameters

_ENOUGH_FOR_A_SHARE = 30  # labels
_MOST_CALIBRATED = 2000


def run(context: Context) -> None:
    teacher = Teacher.among(context.inputs)
    passes, trained = Passes.of(context.inputs["retrain"], teacher)
    model = passes.model
    stored = Stored(context.folder, context.data.at(passes.size), tuple(trained["classes"]))
    required = context.settings[RequirementOptions]
    shares, sample = required.recalls(stored.head), recording.Sample.of(passes, stored)
    decided = sample.familiar(stored.data, teacher, len(stored.head))
    recording.record(passes, stored, decided)
    sample.save_examples(stored)
    calibrated = _calibrated(stored)
    stored = dataclasses.replace(stored, temperature=calibrated["temperature"])
    fit = requirement.fitted(context, stored, trained, shares) if shares else None
    decided = dataclasses.replace(decided, weights=fit.weights) if fit else decided
    decided.save(context.folder / decision.FILE)
    stored = dataclasses.replace(stored, weights=decided.weights)
    sample.reference(stored).save(context.folder / drift.FILE)

    metrics: dict[str, Any] = {
        "parameters": parameters(model),
        "multiply_adds": multiply_adds(model),
        "classes": stored.head,
    }
    metrics |= {"calibration": calibrated, **scores.scores(stored, teacher, shares)}
    metrics["required"] = requirement.described(stored, fit, shares) if fit else {}
    found = evidence.of(stored, context.inputs, required.min_accuracy, metrics["required"])
    write_json(context.folder / verdict.FILE, verdict.decide(found))
    if context.parent:
        metrics["update"] = before.Comparison(context.parent, stored, teacher).result(shares)
    write_json(context.folder / "metrics.json", metrics)
    write_json(context.folder / "summary.json", {"warnings": scores.warnings(metrics)})


def _calibrated(stored: Stored) -> dict[str, Any]:
    domain = stored.data.served_domain(stored.head)
    labels = stored.usable(domain, "validation").labels
    known = np.flatnonzero((labels >= 0) & (labels < len(stored.head)))[:_MOST_CALIBRATED]
    if len(known) < calibration.FEWEST_LABELS:
        return {"temperature": 1.0, "fitted_to": None, "labels": 0}
    found = calibration.fitted_to_labels(stored.logits(domain, "validation")[known], labels[known])
    return {"temperature": found, "fitted_to": "labels", "labels": len(known)}


def foresee(context: Context) -> None:
    """Says what the proof of each recall will cost. Picked labels are no guide to a class's share."""
    data = context.data
    labels = data.subset("target", "test").labeled.labels
    labels = labels if len(labels) >= _ENOUGH_FOR_A_SHARE else data.subset("source", "train").labeled.labels
    for label, share in context.settings[RequirementOptions].recalls(data.classes).items():
        console.say(printable(recall.cost(data.classes[label], share, float(np.mean(labels == label)))))
