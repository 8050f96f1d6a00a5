import numpy as np
import pytest

from components.assessment.picks import doubtful_and_varied


def test_each_doubtful_kind_gets_a_pick_and_no_sure_one_does():
    rng, kinds = np.random.default_rng(0), np.repeat(np.arange(6), [200, 20, 10, 300, 300, 300])
    features = np.eye(8)[kinds] + 0.02 * rng.normal(size=(len(kinds), 8))
    first = np.where(kinds < 3, 0.55, 0.999)
    picked = doubtful_and_varied(features, np.stack([first, 1 - first], 1), 3, seed=0)
    assert kinds[picked].tolist() == [0, 1, 2]


def test_no_image_is_picked_twice_even_if_all_are_alike():
    picked = doubtful_and_varied(np.ones((6, 4)), np.eye(2)[[0] * 6], 6, seed=0)
    assert sorted(picked) == list(range(6))


@pytest.mark.parametrize("count", [3, 15, 50])
def test_an_answer_that_is_rounded_past_one_has_no_doubt(count):
    features = np.random.default_rng(0).normal(size=(60, 4))
    sure = np.eye(2)[[0] * 60]
    sure[0] = 0.5
    rounded = np.where(sure == 1, 1 + 2e-8, sure)
    assert doubtful_and_varied(features, rounded, count, 0) == doubtful_and_varied(features, sure, count, 0)
