"""What a committee can tell of its own labels, without the true ones. NumPy only."""

import itertools
from typing import Any

import numpy as np

from components.data.store import NO_LABEL, Subset
from components.features.labeling import Labeling, Task


def of(task: Task) -> dict[str, Any] | None:
    """The fields of a `Consensus`, on the anchors that have no label. None if all have one."""
    together = Labeling(task)
    if not (unknown := together.anchors.labels == NO_LABEL).any():
        return None
    as_shift, as_shares = (Labeling(task, closer).z[unknown].argmax(1) for closer in (0, 1))
    return {
        "images": int(unknown.sum()),
        "confidence": float(together.z[unknown].max(1).mean()),
        "agreement": agreement(task),
        "ambiguity": float(np.mean(as_shift != as_shares)),
    }


def agreement(task: Task) -> float | None:
    """How often two members give the same answer, each working alone. None for a lone member."""
    if len(task.weights) < 2:
        return None
    alone = (Labeling(task.alone(key)) for key in task.weights)
    answers = [each.z[each.anchors.labels == NO_LABEL].argmax(1) for each in alone]
    return float(np.mean([one == other for one, other in itertools.combinations(answers, 2)]))


def source_accuracy(task: Task, held_out: Subset) -> float:
    """Of the members' vote, on labeled images of the source that none has learned."""
    x = task.rows("source", held_out.rows)
    vote, shares = task.vote(x, task.source), np.bincount(held_out.labels, minlength=task.classes)
    answers = vote.probabilities(vote.logits(x), shares / len(held_out), closer=1).argmax(1)
    return float(np.mean(answers == held_out.labels))
