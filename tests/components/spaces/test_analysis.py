import math

import numpy as np
import pytest

from components.spaces.cells import bounds
from components.spaces.cells.analysis import probe_distance


def test_theorem_2_against_values_worked_out_by_hand():
    # 10 ln 1000 + ln 20 = 72.0733, so c = 0.048049 + 0.379666;
    # 10 ln 1000 + ln 80 = 73.4596, so u = 4 * 0.383300.
    bound = bounds.bound([(1, 0.1, 1000)], distance=1.2, unlabeled=500, dimension=10, delta=0.05)
    assert list(bound["terms"].values()) == pytest.approx([0.1, 0.427715, 0.6, 1.533200], abs=1e-5)
    assert (bound["total"], bound["vacuous"]) == (pytest.approx(2.660915, abs=1e-5), True)


def test_corollary_4_against_values_worked_out_by_hand():
    bound = bounds.bound([(0.8, 0.05, 500), (0.2, 0.3, 500)], 1.2, 500, 10, 0.05)
    assert list(bound["terms"].values()) == pytest.approx([0.1, 0.855430, 0.48, 1.226560], abs=1e-5)
    bound = bounds.bound([(0.5, 0.1, 200), (0.5, 0.1, 800)], 1.2, 500, 10, 0.05)
    assert bound["terms"]["validation sample size"] == pytest.approx(3.125 * 0.427715, abs=1e-5)


def test_the_validation_term_bounds_the_exact_root_of_bernsteins_inequality():
    root = 0.4045
    assert 1000**10 * math.exp(-(root**2) * 1000 / 2 / (1 + root / 3)) == pytest.approx(0.05, rel=0.05)
    assert bounds.validation_term(1000, 10, 0.05) > root


def test_a_bound_below_one_is_not_vacuous():
    assert not bounds.bound([(1, 0.01, 10**7)], 0.1, 10**7, 10, 0.05)["vacuous"]


@pytest.mark.parametrize(("shift", "expected"), [(0, 0), (2, 1.365), (20, 2)])
def test_the_probe_finds_the_distance_between_two_gaussians(shift, expected):
    # The best error is Φ(-shift / 2). The target is larger, which must not count as a difference.
    rng = np.random.default_rng(0)
    source, target = rng.normal(size=(1000, 20)), rng.normal(size=(3000, 20)) + shift * np.eye(20)[0]
    assert probe_distance(source, target) == pytest.approx(expected, abs=0.1)


def test_the_probe_is_scored_on_features_it_has_not_seen():
    assert probe_distance(*np.random.default_rng(0).normal(size=(2, 100, 400))) < 0.4
