"""The target's accuracy without its labels, from a regression over runs whose accuracy is known.

`benchmarks.estimates` fits the constants, and judges them on pairs of domains that the fit has not seen.
"""

import dataclasses

import numpy as np
from scipy.special import expit

from components.assessment.powered import Range
from components.assessment.signs import Signs

_CONVINCING = 0.7  # the witness's agreement at which any mix of answers is believed


@dataclasses.dataclass(frozen=True)
class Constants:
    weights: tuple[float, ...]  # of `terms`
    reach: float  # of the range, in units of `doubt`


FITTED = Constants((-2.55, 4.49, 1.51), 0.77)


def without_labels(signs: Signs, constants: Constants = FITTED) -> Range:
    score, reach = float(terms(signs) @ constants.weights), constants.reach * doubt(signs)
    # Below chance is possible too: two classes may have swapped their names.
    return Range(accuracy(signs, score), float(expit(score - reach)), accuracy(signs, score + reach))


def terms(signs: Signs) -> np.ndarray:
    """Each from 0 at chance to 1.

    Self-training makes a model sure of whatever it says, so support counts only as far as the mix of answers
    is believable: like the source's, or borne out by the witness.
    """
    witness = _above_chance(signs, signs.witness.value)
    believable = max(_above_chance(signs, signs.overlap), min(1, witness / _CONVINCING))
    return np.array([1, _above_chance(signs, signs.support) * believable, witness])


def doubt(signs: Signs) -> float:
    """It knows less where the witness disagrees, and where the images are few."""
    return float(np.hypot(1.5 - _above_chance(signs, signs.witness.value), 5 / np.sqrt(signs.witness.count)))


def accuracy(signs: Signs, score: float) -> float:
    return float(1 / signs.classes + (1 - 1 / signs.classes) * expit(score))


def _above_chance(signs: Signs, share: float) -> float:
    return max(0, (signs.classes * share - 1) / (signs.classes - 1))
