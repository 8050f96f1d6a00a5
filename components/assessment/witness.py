"""A second opinion on a model from scratch: a linear classifier that never saw the model's guesses."""

import numpy as np
from threadpoolctl import threadpool_limits

from components.assessment.stored import Stored
from components.data import probes
from components.data.store import DOMAINS, NO_LABEL, Subset

_MOST_IMAGES = 1000  # of each domain


def answers(stored: Stored, images: Subset) -> np.ndarray:
    """It learns the training labels from edges."""
    data = stored.data
    parts = [data.subset(domain, "train").relabeled(data.classes, stored.head).labeled for domain in DOMAINS]
    parts = [part.evenly(_MOST_IMAGES) for part in parts if part]
    labels = np.concatenate([part.labels for part in parts] or [np.empty(0)])
    if len(set(labels)) < 2:
        return np.full(len(images), NO_LABEL)
    features, model = _colors_and_edges if data.picks.color_matters else _edges, probes.classifier(0.01)
    with threadpool_limits(1):  # so that the answers do not depend on the thread count
        return model.fit(np.concatenate(list(map(features, parts))), labels).predict(features(images))


def _edges(subset: Subset) -> np.ndarray:
    return probes.edges(probes.thumbnails(subset))


def _colors_and_edges(subset: Subset) -> np.ndarray:
    images = probes.thumbnails(subset)
    return np.concatenate([probes.colors(images), probes.edges(images)], 1)
