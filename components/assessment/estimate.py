"""The target's accuracy without its labels, from a regression over runs whose accuracy is known.

`benchmarks.fields` fits the constants for teachers, and `benchmarks.estimates` those for models from scratch.
Both judge them on pairs of domains that the fit has not seen.
"""

import dataclasses

import numpy as np
from scipy.special import expit

from components.assessment.powered import Range
from components.assessment.signs import Consensus, Signs

TOP = 0.98  # the fit tells no higher accuracies apart, so a range that comes near it is open above
_CONVINCING = 0.7  # the witness's agreement at which any mix of answers is believed


@dataclasses.dataclass(frozen=True)
class Constants:
    weights: tuple[float, ...]  # of `Clues.terms`
    reach: float  # of the range, in units of `Clues.doubt`


@dataclasses.dataclass(frozen=True)
class Clues:
    classes: int
    terms: tuple[float, ...]  # each from 0 at chance to 1
    doubt: float

    def accuracy(self, score: float) -> float:
        return float(1 / self.classes + (1 - 1 / self.classes) * expit(score))

    def range(self, constants: Constants) -> Range:
        score, reach = float(np.dot(self.terms, constants.weights)), constants.reach * self.doubt
        return Range(self.accuracy(score), float(expit(score - reach)), self.accuracy(score + reach))


FROM_SCRATCH = Constants((-2.55, 4.49, 1.51), 0.77)
COMMITTEE = Constants((-2.23, 3.75, 1.89), 0.96)
LONE = Constants((-2.07, 5.07), 1.25)


def without_labels(signs: Signs) -> Range:
    """Its low end may be below chance: two classes may have swapped their names."""
    if not (consensus := signs.consensus):
        return from_scratch(signs).range(FROM_SCRATCH)
    return taught(consensus, signs.classes, signs.support, LONE if consensus.agreement is None else COMMITTEE)


def taught(consensus: Consensus, classes: int, support: float, constants: Constants) -> Range:
    """Where a model departs from its teachers, it is as often right as they find its answers likely."""
    found = of_teachers(consensus, classes).range(constants)
    return Range(found.accuracy * support, found.low * support, min(1, found.high / TOP))


def of_teachers(consensus: Consensus, classes: int) -> Clues:
    shares = consensus.confidence, *([] if consensus.agreement is None else [consensus.agreement])
    terms = (1, *(_above_chance(classes, share) for share in shares))
    return Clues(classes, terms, float(np.hypot(1, 5 / np.sqrt(consensus.images))))


def from_scratch(signs: Signs) -> Clues:
    """It knows less where the witness disagrees, and where the images are few.

    Self-training makes a model sure of whatever it says, so support counts only as far as the mix of answers
    is plausible: like the source's, or borne out by the witness.
    """
    assert signs.witness, "only a taught model has none"
    witness, overlap, support = (
        _above_chance(signs.classes, share) for share in (signs.witness.value, signs.overlap, signs.support)
    )
    plausible = max(overlap, min(1, witness / _CONVINCING))
    doubt = float(np.hypot(1.5 - witness, 5 / np.sqrt(signs.witness.count)))
    return Clues(signs.classes, (1, support * plausible, witness), doubt)


def _above_chance(classes: int, share: float) -> float:
    return max(0, (classes * share - 1) / (classes - 1))
