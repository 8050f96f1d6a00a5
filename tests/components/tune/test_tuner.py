import errno

import keras_tuner
import pytest

from components.tune import tuner


def grid(count):
    (space := keras_tuner.HyperParameters()).Choice("candidate", list(range(count)))
    return keras_tuner.oracles.GridSearchOracle(keras_tuner.Objective("score", "max"), hyperparameters=space)


@pytest.mark.parametrize("count", [2, 8, 41])
def test_every_candidate_runs_once_in_order_and_in_silence(count, capfd):
    ran = []
    tuner.search(grid(count), lambda values: ran.append(values["candidate"]))
    assert ran == list(range(count))
    assert capfd.readouterr() == ("", "")


def test_a_full_disk_is_no_bad_trial():
    def run(values):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        tuner.search(grid(3), run)
