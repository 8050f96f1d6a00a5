"""What a trial is judged by. Higher is better, and only validation images are used."""

import numpy as np
from scipy.special import entr

from components.data.store import Subset

ACCURACY = "validation accuracy"
INFORMATION = "mutual information"
_ENOUGH_LABELS = 50
_MOST_IMAGES = 5000


def choose(validation: Subset) -> tuple[str, Subset]:
    """The score that the labels allow, and the images that it is taken on."""
    if len(validation.labeled) >= _ENOUGH_LABELS:
        return ACCURACY, validation.labeled[:_MOST_IMAGES]
    return INFORMATION, validation[:_MOST_IMAGES]


def score(name: str, probabilities: np.ndarray, labels: np.ndarray) -> float:
    if name == ACCURACY:
        return float((probabilities.argmax(-1) == labels).mean())
    return mutual_information(probabilities)


def mutual_information(probabilities: np.ndarray) -> float:
    """Between an image and its predicted class, from 0 to 1: high when predictions are sure and varied."""
    probabilities = probabilities.astype(np.float64)
    information = entr(probabilities.mean(0)).sum() - entr(probabilities).sum(-1).mean()
    return float(information / np.log(probabilities.shape[-1]))
