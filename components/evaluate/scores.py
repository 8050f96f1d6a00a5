"""The figures of `metrics.json`. They alone see hidden labels."""

import dataclasses
from collections.abc import Collection

from components.core.records import Metrics, Score, Values
from components.data.store import DOMAINS
from components.data.teacher import Teacher
from components.quality import calibration
from components.quality.stored import Stored

SPLITS = ("test", "validation")
_MISTAKES_KEPT = 24


def tested(stored: Stored, domain: str, required: Collection[int]) -> Score:
    test = stored.scored(domain, "test")
    return Score(
        **calibration.figures(test, required), **test.details(stored.data.paths(domain), _MISTAKES_KEPT)
    )


def validated(stored: Stored, domain: str, required: Collection[int]) -> Score:
    """Gates may not see hidden labels, so they get a score of their own."""
    figures = calibration.figures(stored.scored(domain, "validation"), required)
    return Score(**figures, usable=stored.usable(domain, "validation").score())


def of_teacher(stored: Stored, teacher: Teacher) -> dict[str, Values]:
    """By split, its accuracy on the same images, and how often the model gives its answer."""
    found = {}
    for split in SPLITS:
        if subset := stored.data.subset("target", split):
            student = stored.likeliest.scored("target", split)
            answers = teacher.soft_labels(subset.rows, student.names).argmax(1)
            alike = {"agreement": float((answers == student.predicted).mean()), "images": len(subset)}
            found[split] = dataclasses.replace(student, predicted=answers).score() | alike
    return found


def warnings(metrics: Metrics) -> list[str]:
    return [
        f"{score.outside_head} of the {domain}'s {score.count} scored test images are of classes that "
        "the model lacks. They count as mistakes."
        for domain in DOMAINS
        if (score := metrics[domain]).count and score.outside_head
    ]
