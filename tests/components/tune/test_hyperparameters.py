import math

import numpy as np
import pytest

from components.core.errors import RunError
from components.tune import hyperparameters

GIVEN = {"learning_rate": 0.1, "weight_decay": 0.0, "drop_path": 0.05, "cutout": 0.25}


def search(given, count, seed, run, record):
    return hyperparameters.search(given, count, seed, run, lambda answers: list(map(float, answers)), record)


def score(values, index):
    return np.array(-abs(math.log(values["learning_rate"] / 0.2)))


def test_the_first_trial_is_the_given_values_and_a_killed_search_resumes(tmp_path):
    whole = search(GIVEN, 4, 0, score, tmp_path / "whole.json")
    assert whole[0]["values"] == GIVEN
    assert len({trial["values"]["learning_rate"] for trial in whole}) == 4
    assert {trial["values"]["weight_decay"] for trial in whole} == {0}
    ran = []

    def killed_once(values, index):
        ran.append(index)
        if ran == [0, 1, 2]:
            raise KeyboardInterrupt
        return score(values, index)

    with pytest.raises(KeyboardInterrupt):
        search(GIVEN, 4, 0, killed_once, tmp_path / "trials.json")
    assert search(GIVEN, 4, 0, killed_once, tmp_path / "trials.json") == whole
    assert ran == [0, 1, 2, 2, 3]


@pytest.mark.slow
def test_the_fifth_trial_follows_the_scores(tmp_path):
    ups, downs = (
        search(GIVEN, 5, 0, lambda values, _, sign=sign: sign * score(values, 0), tmp_path / f"{sign}.json")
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
            return np.array(1.0)

        return run

    done = search(GIVEN, 4, 0, fails_until(2), tmp_path / "some.json")
    assert [trial["score"] for trial in done] == [None, None, None, 1.0]
    with pytest.raises(RunError, match=r"Every tuning trial failed.*not finite"):
        search(GIVEN, 3, 0, fails_until(3), tmp_path / "all.json")
