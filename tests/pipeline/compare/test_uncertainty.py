import numpy as np
import pytest
from scipy import special, stats

from pipeline.compare import uncertainty


def arm(*counts, images=1000):
    return np.arange(images) < np.array(counts)[:, None]


def test_one_seed_gives_the_wilson_interval():
    for correct in (0, 500, 970, 1000):
        expected = stats.binomtest(correct, 1000).proportion_ci(method="wilson")
        found = uncertainty.accuracy(arm(correct))
        assert (found.low, found.high) == pytest.approx(tuple(expected), abs=1e-4)


def test_on_a_huge_test_set_a_difference_has_welchs_interval():
    one, other = np.array([0.90, 0.93, 0.95]), np.array([0.80, 0.88, 0.84])
    found = uncertainty.difference(*(arm(*each * 10**6, images=10**6) for each in (one, other)))
    expected = stats.ttest_ind(one, other, equal_var=False).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=1e-4)


def test_seeds_that_agree_do_not_make_a_few_images_a_win():
    assert uncertainty.difference(arm(904, 904, 904), arm(900, 900, 900)).low < 0
    assert uncertainty.difference(arm(910, 910, 910), arm(900, 900, 900)).low > 0


@pytest.mark.parametrize(("images", "seed_spread"), [(100, 0.0), (360, 0.3), (2000, 0.5)])
def test_intervals_cover_the_truth(images, seed_spread):
    """Two equally good arms, each with images that suit it, and seeds of unequal luck."""
    random = np.random.default_rng(0)
    truth = special.expit(random.normal(2, np.sqrt(2**2 + 1 + seed_spread**2), 10**6)).mean()

    def runs(ease):
        logits = ease + random.normal(0, 1, images) + random.normal(0, seed_spread, (3, 1))
        return random.random((3, images)) < special.expit(logits)

    covered = []
    for _ in range(500):
        ease = random.normal(2, 2, images)
        one, other = runs(ease), runs(ease)
        level, gap = uncertainty.accuracy(one), uncertainty.difference(one, other)
        covered.append((level.low <= truth <= level.high, gap.low <= 0 <= gap.high))
    assert np.mean(covered, 0).min() > 0.92


def test_images_of_few_groups_prove_less():
    one, other = arm(910, 910, 910), arm(900, 900, 900)
    assert uncertainty.difference(one, other, worth=50).low < 0 < uncertainty.difference(one, other).low
    assert uncertainty.accuracy(other, worth=50).low == pytest.approx(0.786, abs=0.001)
