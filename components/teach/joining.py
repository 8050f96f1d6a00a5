"""When a network that is tuned on the source joins the committee."""

import dataclasses
from collections.abc import Callable, Mapping

import numpy as np

from components.data.store import NO_LABEL, Subset
from components.features import signs
from components.features.committee import TUNED
from components.features.labeling import Task

_FEWEST_HELD_OUT = 20
_KNOWS_THE_SOURCE, _AGREES = 0.95, 0.6


def joined(task: Task, held_out: Subset, tune: Callable[[], Mapping[str, np.ndarray]]) -> Task | None:
    """The task with a tuned member, or None. `tune` gives its embeddings; `held_out` is of the source.

    Tuning is tried where the frozen members are weak on the source or at odds on the target. On a few
    hundred images it can also unlearn, which shows on the source.
    """
    held_out = task.seen_by(task.weights, held_out.labeled)
    if len(held_out) < _FEWEST_HELD_OUT or not task.source:
        return None
    # The target's labels have no say, since some of them will judge the candidates.
    unlabeled = dataclasses.replace(task.target, labels=np.full_like(task.target.labels, NO_LABEL))
    blind = dataclasses.replace(task, target=unlabeled)
    frozen = signs.source_accuracy(blind, held_out)
    if frozen >= _KNOWS_THE_SOURCE and (signs.agreement(blind) or 0) >= _AGREES:
        return None
    embeddings, weights = {**task.embeddings, TUNED: tune()}, {**task.weights, TUNED: 1}
    tuned = signs.source_accuracy(dataclasses.replace(blind, embeddings=embeddings).alone(TUNED), held_out)
    return dataclasses.replace(task, embeddings=embeddings, weights=weights) if tuned >= frozen else None
