"""The figures of `metrics.json`. They alone see hidden labels."""

import dataclasses
from collections.abc import Collection
from typing import Any

from components.assessment import calibration
from components.assessment.metrics import Predictions
from components.assessment.stored import Stored
from components.data.store import DOMAINS, Subset
from components.data.teacher import Teacher

SPLITS = ("test", "validation")
_MISTAKES_KEPT = 24


def scores(stored: Stored, teacher: Teacher | None, required: Collection[int]) -> dict[str, Any]:
    found: dict[str, Any] = {domain: {} for domain in DOMAINS} | {"validation": {}}
    for domain, split in ((domain, split) for domain in DOMAINS for split in SPLITS):
        subset, predictions = stored.data.subset(domain, split), stored.scored(domain, split)
        score = predictions.score() | {
            "images": len(subset),
            "predicted": predictions.answers(),
            "calibration_error": calibration.error(predictions),
            "coverage": calibration.coverage(predictions, required),
        }
        if teacher and domain == "target" and subset:
            found.setdefault("teacher", {})[split] = _teacher_score(
                teacher, subset, stored.likeliest.scored(domain, split)
            )
        if split == "test":
            paths = stored.data.paths(domain)
            found[domain] = score | predictions.details(subset.rows, paths, _MISTAKES_KEPT)
        else:  # gates may not see hidden labels, so they get a score of their own
            found["validation"][domain] = score | {"usable": stored.usable(domain, split).score()}
    return found


def warnings(metrics: dict[str, Any]) -> list[str]:
    return [
        f"{score['outside_head']} of the {domain}'s {score['count']} scored test images are of classes that "
        "the model lacks. They count as mistakes."
        for domain in DOMAINS
        if (score := metrics[domain])["count"] and score["outside_head"]
    ]


def _teacher_score(teacher: Teacher, subset: Subset, student: Predictions) -> dict[str, Any]:
    """The teacher's accuracy on the same images, and how often the model gives its answer."""
    answers = teacher.soft_labels(subset.rows, student.names).argmax(1)
    agreement = float((answers == student.predicted).mean())
    score = dataclasses.replace(student, predicted=answers).score()
    return score | {"agreement": agreement, "images": len(subset)}
