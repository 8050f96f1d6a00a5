import numpy as np
import pytest

from components.core.errors import GateError
from components.core.records import Update
from components.export.gates import check_update
from components.quality.metrics import Predictions
from components.quality.promotion import compared, headline, mixed_up, overturned

NAMES = ("ok", "cracked", "dirty", "bent")
PLACES = np.arange(100)
EVEN = PLACES % 4


def judged(wanted, old, new, frames=1):
    rows, sure = np.arange(len(wanted)), np.ones(len(wanted))
    return compared("", *(Predictions(NAMES, 4, wanted, x, sure, rows // frames, rows) for x in (old, new)))


def worse(*answers, **options):
    return any(each for _, each in judged(*answers, **options))


@pytest.mark.parametrize(
    ("gained", "lost", "frames", "found"),
    [(0, 4, 1, False), (0, 5, 1, True), (5, 9, 1, False), (20, 0, 1, False), (0, 20, 10, False)],
)
def test_only_a_loss_beyond_noise_is_worse(gained, lost, frames, found):
    old, new = np.where(gained <= PLACES, EVEN, -1), np.where(100 - lost > PLACES, EVEN, -1)
    assert worse(EVEN, old, new, frames=frames) == found


def test_a_halved_recall_blocks_and_is_named_though_the_others_gain_as_much():
    old, new = np.where(PLACES >= 16, EVEN, -1), np.where((EVEN == 1) & (PLACES > 45), 0, EVEN)
    (overall, fell), (recall, blocks) = judged(EVEN, old, new)
    assert overall.after > overall.before and not fell
    assert (recall.title, blocks) == ("Recall of 'cracked'", True)


def test_a_model_that_gave_one_answer_to_everything_does_not_block_a_better_one():
    wanted = np.repeat([0, 1], [70, 30])
    found = judged(wanted, np.zeros(100, int), np.where(PLACES % 8, wanted, 1 - wanted))
    assert [(x.title, blocks) for x, blocks in found] == [("", False), ("Recall of 'ok'", False)]


def test_without_labels_nothing_is_claimed_and_the_changes_are_counted():
    assert judged(np.full(100, -1), EVEN, EVEN[::-1]) == []
    update = Update(1, False, [], [], changed=0.5, images=80)
    assert headline(update).startswith("No test label") and "40 of its 80" in headline(update)


def test_an_equal_model_is_seldom_called_worse():
    rng, wanted = np.random.default_rng(0), np.arange(200) % 4
    draws = (np.where(rng.random((2, 200)) < 0.8, wanted, (wanted + 1) % 4) for _ in range(400))
    assert np.mean([worse(wanted, *each) for each in draws]) < 0.08


@pytest.mark.parametrize(("changed", "earlier", "stops"), [(6, 60, False), (1, 1, False), (20, 40, True)])
def test_slips_may_be_corrected(changed, earlier, stops):
    assert overturned(changed, earlier) == stops


@pytest.mark.parametrize(
    ("names", "noise", "found"),
    [
        ([0, 1, 2, 3], 0.1, False),
        ([0, 1, 2, 3], 9, False),
        ([1, 0, 2, 3], 0.1, True),
        ([1, 2, 3, 0], 0.1, True),
    ],
)
def test_a_round_that_exchanges_names_contradicts_the_earlier_ones(names, noise, found):
    features, new = np.eye(16)[EVEN] + np.random.default_rng(0).normal(0, noise, (100, 16)), PLACES >= 20
    expected = mixed_up(features, np.where(new, np.array(names)[EVEN], EVEN), new)
    assert expected.tolist() == EVEN[new].tolist() if found else expected is None


def test_a_round_of_one_class_that_looks_like_another_contradicts_nothing():
    features = np.random.default_rng(0).normal(size=(100, 16))
    assert mixed_up(features, (PLACES >= 48).astype(int), PLACES >= 50) is None


def test_a_refusal_shows_the_labels_and_the_ways_on():
    doubted = [{"path": "a.png", "label": "ok", "expected": "bent"}]
    update = Update(2, False, [], [], changed=0.09, doubted=doubted)
    with pytest.raises(
        GateError, match=r"(?s)a\.png: labeled 'ok', but 'bent'.*--accept_worse.*remove x\.csv"
    ):
        check_update(update, False, "x.csv")
    assert "contradict" in check_update(update, insisted=True)[0]
