import functools
import math

import numpy as np
import pytest

from components.core.errors import RunError
from components.data.store import Subset
from components.tune import scores, trials

GIVEN = {"learning_rate": 0.1, "weight_decay": 0.0, "drop_path": 0.05, "cutout": 0.25}
search = functools.partial(trials.search, initial=None)  # a guided trial takes seconds to propose


def score(values, index):
    return -abs(math.log(values["learning_rate"] / 0.2))


def test_the_first_trial_is_the_given_values_and_a_killed_search_resumes(tmp_path):
    whole = search(GIVEN, 5, 0, score, tmp_path / "whole.json")
    assert whole[0]["values"] == GIVEN
    assert len({trial["values"]["learning_rate"] for trial in whole}) == 5
    assert {trial["values"]["weight_decay"] for trial in whole} == {0}
    ran = []

    def killed_once(values, index):
        ran.append(index)
        if ran == [0, 1, 2]:
            raise KeyboardInterrupt
        return score(values, index)

    with pytest.raises(KeyboardInterrupt):
        search(GIVEN, 5, 0, killed_once, tmp_path / "trials.json")
    assert search(GIVEN, 5, 0, killed_once, tmp_path / "trials.json") == whole
    assert ran == [0, 1, 2, 2, 3, 4]


@pytest.mark.slow
def test_the_fifth_trial_follows_the_scores(tmp_path):
    ups, downs = (
        trials.search(
            GIVEN, 5, 0, lambda values, _, sign=sign: sign * score(values, 0), tmp_path / f"{sign}.json"
        )
        for sign in (1, -1)
    )
    assert [up["values"] == down["values"] for up, down in zip(ups, downs, strict=True)] == [True] * 4 + [
        False
    ]


def test_a_failed_trial_is_recorded_and_all_failing_is_an_error(tmp_path):
    def fails_until(last):
        def run(values, index):
            if index <= last:
                raise RunError("The loss is not finite.")
            return 1.0

        return run

    done = search(GIVEN, 5, 0, fails_until(3), tmp_path / "some.json")
    assert [trial["score"] for trial in done] == [None, None, None, None, 1.0]
    with pytest.raises(RunError, match=r"Every tuning trial failed.*not finite"):
        trials.search(GIVEN, 3, 0, fails_until(3), tmp_path / "all.json")


def test_the_score_is_accuracy_only_with_enough_labels():
    for labeled, expected in ((50, (scores.ACCURACY, 50)), (49, (scores.INFORMATION, 200))):
        name, subset = scores.choose(
            Subset(np.zeros(0), np.arange(200), np.where(np.arange(200) < labeled, 0, -1))
        )
        assert (name, len(subset)) == expected


def test_mutual_information_wants_sure_and_varied_predictions():
    cases = (np.eye(4), np.eye(4)[[0, 0, 0, 0]], np.full((4, 4), 0.25), np.eye(4)[[0, 0, 1, 1]])
    assert [scores.mutual_information(each) for each in cases] == pytest.approx([1, 0, 0, 0.5])
