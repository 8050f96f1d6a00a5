"""Labels that look wrong: an image's row, its label and the class that it looks like. NumPy only."""

import dataclasses

import numpy as np

from components.data.store import NO_LABEL, Subset
from components.features.labeling import MOST_ANCHORS, Labeling, Task

_ODDS = 10  # of the other class, over the label


def among(labeled: Subset, probabilities: np.ndarray) -> list[tuple[int, int, int]]:
    """The likeliest first. The `probabilities` must have been found without these labels."""
    best = probabilities.max(1, initial=0)
    odds = best / (probabilities[np.arange(len(labeled)), labeled.labels] + 1e-9)
    order = [at for at in np.argsort(-odds, kind="stable") if odds[at] > _ODDS and best[at] > 0.5]
    return [(int(labeled.rows[at]), int(labeled.labels[at]), int(probabilities[at].argmax())) for at in order]


def in_source(task: Task) -> list[tuple[int, int, int]]:
    """The source stands in as its own target. Its members are too stiff to learn a single wrong label."""
    source = task.seen_by(task.embeddings, task.source)[:MOST_ANCHORS]
    if not source:
        return []
    embeddings = {key: dict.fromkeys(each, each["source"]) for key, each in task.embeddings.items()}
    target = dataclasses.replace(source, labels=np.full(len(source), NO_LABEL), domain="target")
    own = Labeling(dataclasses.replace(task, target=target, embeddings=embeddings), closer=1)
    return among(source, own.given(source.labels).cross_validated())
