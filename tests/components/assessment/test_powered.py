import numpy as np
import pytest

from components.assessment.metrics import wilson_interval
from components.assessment.powered import powered_range

# The shape of the confidence, and how often an answer of that confidence is right.
MODELS = {
    "calibrated": ((1, 0.25), lambda sure: sure),
    "nearly always right": ((8, 0.2), lambda sure: sure),
    "too sure": ((1, 0.25), lambda sure: sure**3),
    "confidence tells nothing": ((2, 0.15), lambda sure: np.full(len(sure), 0.7)),
    "confidence misleads": ((1, 1), lambda sure: 1 - sure),
}


def simulated(model, labels):
    """The interval's coverage, and its mean width over Wilson's."""
    rng, (shape, chance) = np.random.default_rng(0), MODELS[model]
    truth, covered, widths = chance(rng.beta(*shape, 200_000)).mean(), [], []
    for _ in range(1000):
        sure = rng.beta(*shape, labels)
        right = rng.random(labels) < chance(sure)
        found = powered_range(right, sure, rng.beta(*shape, 300))
        covered.append(found.low <= truth <= found.high)
        widths.append(found.width / np.ptp(wilson_interval(right.sum(), labels)))
    return np.mean(covered), np.mean(widths)


@pytest.mark.parametrize("labels", [10, 30, 100])
@pytest.mark.parametrize("model", MODELS)
def test_the_interval_covers_the_truth_and_is_no_wider_than_wilsons(model, labels):
    coverage, width = simulated(model, labels)
    assert coverage >= 0.92  # Wilson's own dips so far at 10 labels
    assert width <= (0.88 if model in ("calibrated", "too sure") and labels > 10 else 1.001)


@pytest.mark.parametrize("right", [[True], [False, True], [True] * 9])
def test_with_nothing_to_learn_from_it_is_wilsons(right):
    found = powered_range(np.array(right), np.linspace(0.5, 1, len(right)), np.linspace(0, 1, 50))
    assert (found.low, found.high) == wilson_interval(sum(right), len(right))
