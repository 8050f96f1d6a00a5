"""When a network that is tuned on the source joins the committee."""

import dataclasses
from collections.abc import Callable, Mapping

import numpy as np
from sklearn.metrics import cohen_kappa_score

from components.data.store import NO_LABEL, Subset
from components.data.teacher import AGREEING
from components.features.committee import TUNED
from components.labeling import labeling
from components.labeling.task import Task

_FEWEST_HELD_OUT = 20
_KNOWS_THE_SOURCE = 0.95
_RELATED = 0.3  # Cohen's kappa


def joined(task: Task, held_out: Subset, tune: Callable[[], Mapping[str, np.ndarray]]) -> Task | None:
    """The task with a tuned member, or None. `tune` gives its embeddings; `held_out` is of the source.

    Tuning is tried where the frozen members are weak on the source or at odds on the target. It can learn
    what holds in the source alone, and its answers on the target then have little to do with theirs.
    """
    held_out = task.seen_by(task.weights, held_out.labeled)
    if len(held_out) < _FEWEST_HELD_OUT or not task.source:
        return None
    # The target's labels have no say, since some of them will judge the candidates.
    unlabeled = dataclasses.replace(task.target, labels=np.full_like(task.target.labels, NO_LABEL))
    blind = dataclasses.replace(task, target=unlabeled)
    if blind.source_accuracy(held_out) >= _KNOWS_THE_SOURCE and (labeling.agreement(blind) or 0) >= AGREEING:
        return None
    embeddings, weights = {**task.embeddings, TUNED: tune()}, {**task.weights, TUNED: 1}
    both = dataclasses.replace(blind, embeddings=embeddings)
    answers = [labeling.Labeling(x).opinions.votes[:, 0].argmax(1) for x in (both, both.alone(TUNED))]
    related = len(np.unique(answers)) > 1 and cohen_kappa_score(*answers) >= _RELATED
    return dataclasses.replace(task, embeddings=embeddings, weights=weights) if related else None
