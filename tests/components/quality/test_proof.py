import numpy as np
import pytest

from benchmarks.verdicts import first_proofs
from components.quality.proof import Tally


def tally(right, count):
    return Tally(right, count, count)


@pytest.mark.parametrize("bar", [0.6, 0.8, 0.95])
def test_looking_after_every_label_seldom_proves_a_bar_that_is_just_missed(bar):
    assert 0.02 < np.mean(first_proofs(bar - 0.001, bar, 300, 20_000) <= 300) <= 0.05


def test_a_good_model_is_soon_proven():
    assert np.median(first_proofs(0.97, 0.8, 60, 1000)) == 16
    assert [Tally().needed(bar) for bar in (0.8, 0.9)] == [16, 34]


@pytest.mark.parametrize(("right", "count"), [(0, 1), (9, 10), (16, 16), (40, 50), (900, 1000)])
def test_the_bounds_and_the_labels_needed_agree_with_the_proof(right, count):
    found, more = tally(right, count), tally(right, count).needed(0.85)
    assert 0 <= found.low <= right / count <= found.high <= 1
    assert not found.proves(found.low + 0.001) and not found.refutes(found.high - 0.001)
    assert tally(right + more, count + more).proves(0.85)
    assert not more or not tally(right + more - 1, count + more - 1).proves(0.85)


def test_a_group_counts_once():
    found = Tally.of(np.ones(360, bool), np.arange(360) // 40)
    assert (found.count, found.worth, found.needed(0.8)) == (360, 9, 7)


def test_large_groups_that_are_right_do_not_hide_single_images_that_are_wrong():
    groups = np.append(np.arange(1000) // 20, 50 + np.arange(26))
    found = Tally.of(groups < 50, groups)
    assert found.share > 0.97 and not found.proves(0.6)
