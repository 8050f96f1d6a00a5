"""Scores the model that an update continues, on the images that score the update."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from components.assessment import promotion
from components.assessment.metrics import Predictions
from components.assessment.promotion import Paired
from components.assessment.stored import Stored
from components.assessment.verdict import ENOUGH_LABELS
from components.data.teacher import Teacher
from components.evaluate.passes import Passes

_MOST_IMAGES = 2000  # of a split


def comparison(parent: Path, stored: Stored, teacher: Teacher | None) -> dict[str, Any]:
    """Test labels and hidden ones are only shown."""
    passes, trained = Passes.of(parent / "retrain", teacher)
    domain, places = (
        stored.data.served_domain(stored.head),
        {name: at for at, name in enumerate(stored.names)},
    )
    as_now = np.array([places.get(name, len(places)) for name in trained["classes"]])

    def answers(domain: str, split: str, most: int = _MOST_IMAGES) -> np.ndarray:
        batches = passes.batches(stored.data.subset(domain, split)[: min(most, _MOST_IMAGES)])
        return as_now[np.concatenate([np.zeros(0, int), *(passes.plain(x)[1].argmax(1) for x in batches)])]

    def paired(
        title: str, old: np.ndarray, new: Predictions, wanted: np.ndarray | None = None
    ) -> Paired | None:
        wanted = new.labels[: len(old)] if wanted is None else wanted
        return Paired.of(title, *((each == wanted)[wanted >= 0] for each in (old, new.predicted[: len(old)])))

    old, new = answers(domain, "validation"), stored.usable(domain, "validation")
    proxies = []
    if domain == "target" and not stored.data.classes_differ and trained["on"] != "target":
        source = answers("source", "validation"), stored.usable("source", "validation")
        proxies.append(paired("Accuracy on the source's validation images", *source))
    if domain == "target" and teacher:
        split = "validation" if len(old) >= ENOUGH_LABELS else "train"  # test picks may have used it up
        now = stored.usable(domain, split)
        earlier = old if split == "validation" else answers(domain, split, len(now.predicted))
        taught = teacher.soft_labels(stored.data.subset(domain, split).rows[: len(earlier)], stored.names)
        proxies.append(paired("Agreement with the teacher", earlier, now, taught.argmax(1)))
    old_test, test = answers(domain, "test"), stored.scored(domain, "test")
    shown = paired(f"Accuracy on the {domain}'s test images", old_test, test)
    changed = np.concatenate([old != new.predicted[: len(old)], old_test != test.predicted[: len(old_test)]])
    return {
        "parent": int(parent.name),
        **promotion.decide(paired(f"Accuracy on the {domain}'s validation images", old, new), proxies),
        "shown": [dataclasses.asdict(shown)] if shown else [],
        "changed": float(changed.sum() / max(1, len(changed))),
    }
