import numpy as np
import pytest

from components.assessment.promotion import Answers, contradicts, decide, headline, overturned
from components.core.errors import GateError
from components.export.gates import check_update

NAMES = ["ok", "cracked", "dirty", "bent"]


def answers(count, gained=0, lost=0):
    places = np.arange(count)
    wanted = places % 4
    return Answers(wanted, np.where(places >= gained, wanted, 9), np.where(places < count - lost, wanted, 9))


NONE = answers(0)


def decided(labeled=NONE, source=NONE, agreed=NONE):
    return decide(labeled, source, agreed, NAMES)


@pytest.mark.parametrize(
    ("gained", "lost", "worse"), [(0, 4, False), (0, 5, True), (5, 9, False), (20, 0, False)]
)
def test_only_a_loss_beyond_noise_is_worse(gained, lost, worse):
    found = decided(answers(100, gained, lost))
    assert (found["worse"], found["verified"]) == (worse, True)


def test_enough_labels_overrule_the_other_signs_and_a_few_do_not():
    ruined = answers(200, 0, 60)
    assert not decided(answers(100, 3, 0), ruined, ruined)["worse"]
    for found in (decided(answers(5, 1, 0), source=ruined), decided(agreed=ruined)):
        assert (found["worse"], found["verified"]) == (True, False)


def test_new_labels_may_change_more_of_what_was_agreed_but_not_most():
    assert [overturned(answers(200, 0, lost), NAMES) for lost in (60, 130)] == [False, True]
    even = answers(200)
    assert overturned(Answers(even.wanted, even.old, np.array([0, 1, 3, 2])[even.new]), NAMES)


def test_a_halved_recall_blocks_and_is_named_though_the_others_gain_as_much():
    even = answers(100, gained=16)
    halved = Answers(even.wanted, even.old, np.where((even.wanted == 1) & (np.arange(100) > 45), 0, even.new))
    found = decided(halved)
    assert found["worse"] and [x["title"] for x in found["judged_by"][1:]] == ["Recall of 'cracked'"]
    assert found["judged_by"][0]["after"] > found["judged_by"][0]["before"]


def test_a_model_that_gave_one_answer_to_everything_does_not_block_a_better_one():
    wanted, places = np.repeat([0, 1], [70, 30]), np.arange(100)
    found = decided(Answers(wanted, np.zeros(100, int), np.where(places % 8, wanted, 1 - wanted)))
    assert not found["worse"] and found["judged_by"][1]["title"] == "Recall of 'ok'"


def test_without_a_judge_nothing_is_claimed():
    assert headline(decided() | {"parent": 1, "changed": 0.5}).startswith("Not compared")


def test_the_source_may_give_a_little():
    assert not decided(source=answers(2000, 0, 30))["worse"]


def test_an_equal_model_is_seldom_called_worse():
    rng, wanted = np.random.default_rng(0), np.arange(200) % 4
    draws = (np.where(rng.random((2, 200)) < 0.8, wanted, (wanted + 1) % 4) for _ in range(400))
    assert np.mean([decided(Answers(wanted, *each))["worse"] for each in draws]) < 0.08


@pytest.mark.parametrize(("wrong", "count", "stops"), [(45, 50, True), (27, 50, False), (3, 3, False)])
def test_labels_are_in_doubt_where_they_contradict_most_of_what_was_agreed(wrong, count, stops):
    assert contradicts(np.arange(count) < wrong, np.zeros(count)) == stops


def test_a_refusal_shows_the_labels_and_the_ways_on():
    doubted = [{"path": "a.png", "label": "ok", "expected": "bent"}]
    update = decided(answers(100)) | {"parent": 2, "shown": [], "changed": 0.09, "doubted": doubted}
    with pytest.raises(
        GateError, match=r"(?s)a\.png: labeled 'ok', expected 'bent'.*--accept_worse.*remove x\.csv"
    ):
        check_update(update, False, "x.csv")
    assert "in doubt" in check_update(update, insisted=True)[0]
