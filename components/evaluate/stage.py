"""Stores the final network's answers, then writes its scores and the verdict."""

import dataclasses

import numpy as np

from components.core.files import plain
from components.core.records import Calibration, Metrics, Summary
from components.core.stage import Context
from components.data.store import DOMAINS
from components.data.teacher import Teacher
from components.evaluate import before, evidence, recording, requirement, scores
from components.evaluate.passes import Passes
from components.quality import calibration, drift, promotion, verdict
from components.quality.options import RequirementOptions
from components.quality.stored import Stored
from export import decision
from export.decision import Decision
from models.cost import multiply_adds, parameters

_MOST_CALIBRATED = 2000


def run(context: Context) -> None:
    teacher = Teacher.among(context.inputs)
    passes, trained = Passes.of(context.inputs["retrain"], teacher)
    model = passes.model
    stored = Stored(context.folder, context.data.at(passes.size), tuple(trained.classes))
    required = context.settings[RequirementOptions]
    shares, sample = required.recalls(stored.head), recording.Sample.of(passes, stored)
    decided = Decision.plain(passes.width, len(stored.head))
    if required.reject:
        decided = sample.familiar(stored.data, teacher, len(stored.head))
    recording.record(passes, stored, decided)
    sample.save_examples(stored)
    calibrated = _calibrated(stored)
    stored = dataclasses.replace(stored, temperature=calibrated.temperature)
    fit = requirement.fitted(context, stored, trained, shares) if shares else None
    decided = dataclasses.replace(decided, weights=fit.weights) if fit else decided
    decided.save(context.folder / decision.FILE)
    stored = dataclasses.replace(stored, weights=decided.weights)
    sample.reference(stored).save(context.folder / drift.FILE)

    source, target = (scores.tested(stored, domain, shares) for domain in DOMAINS)
    metrics = Metrics(
        parameters(model),
        multiply_adds(model),
        trained.classes,
        source,
        target,
        validation={domain: scores.validated(stored, domain, shares) for domain in DOMAINS},
        calibration=calibrated,
        teacher=scores.of_teacher(stored, teacher) if teacher else None,
        required=requirement.described(stored, fit, shares) if fit else {},
        update=before.Comparison(context.parent, stored, teacher).result(shares) if context.parent else None,
    )
    weighed = evidence.of(stored, context.inputs, required.min_accuracy, metrics.required)
    scored = stored.scored("target", "test")
    metrics.baseline = plain(promotion.with_baseline(scored, weighed.baseline, metrics.required))
    metrics.write(context.folder)
    verdict.decide(weighed).write(context.folder)
    Summary(warnings=scores.warnings(metrics)).write(context.folder)


def _calibrated(stored: Stored) -> Calibration:
    domain = stored.data.served_domain(stored.head)
    labels = stored.usable(domain, "validation").labels
    known = np.flatnonzero((labels >= 0) & (labels < len(stored.head)))[:_MOST_CALIBRATED]
    if len(known) < calibration.FEWEST_LABELS:
        return Calibration()
    found = calibration.fitted_to_labels(stored.logits(domain, "validation")[known], labels[known])
    return Calibration(found, "labels", len(known))
