import collections
import math
import types

import pytest
import tensorflow as tf

from components.core.shared_options import BudgetOptions
from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem
from components.tune import TuneOptions, cell_race, halving, scores, track
from models import PUBLISHED, NetworkSpec
from tests.components.domains import TINY_CELL, dataset, stripes


def entries(*losses):
    return [{"title": str(index), "loss": loss} for index, loss in enumerate(losses)]


def counting(ran):
    def build(entry):
        def step(number):
            ran[entry["title"]] += 1
            return {"loss": tf.constant([entry["loss"], 1.0])}

        return types.SimpleNamespace(options=None, prepare=lambda number: number, step=step)

    return build


def test_halving_gives_the_best_the_most_steps_and_a_resumed_race_repeats_none(tmp_path):
    ran, field = collections.Counter(), entries(5, 3, math.nan, 1, 4, 2)
    race = track.Track(40, counting(ran), tmp_path / "losses.json").race(field)
    assert (race["winner"], race["steps"]) == (3, [10, 20, 40])
    assert ran == {"0": 10, "1": 20, "2": 10, "3": 40, "4": 10, "5": 40}
    assert ran.total() == 40 * halving.trials_in_all(6)
    again = track.Track(40, counting(ran), tmp_path / "losses.json").race(field)
    assert (again["winner"], ran.total()) == (3, 130)


@pytest.mark.parametrize("count", [2, 3, 9, 41])
def test_every_contestant_enters_once(count):
    losses = halving.race(count, lambda index, share: -index)
    assert all(losses)
    assert [len(each) for each in losses[-2:]] == [3, 3]


def test_a_race_that_cannot_tell_keeps_the_default():
    cases = ([[1.0], [0.99]], [[1.0], [0.9]], [[0.5], [0.7, 1.0], [0.8, 0.99]])
    assert list(map(track.winner, cases)) == [0, 1, 1]


def test_noise_does_not_put_the_default_out_early(tmp_path):
    field = entries(1.01, 1.0, 1.002, 1.004, 1.006, 1.008)
    assert (
        track.Track(4, counting(collections.Counter()), tmp_path / "losses.json").race(field)["winner"] == 0
    )


def test_trials_learn_no_guesses(tmp_path):
    problem = RetrainProblem.make(RetrainOptions(cells=2), dataset(tmp_path, labeled=0))
    trial = track.without_guesses(problem)
    assert (problem.adapts, trial.adapts, trial.target) == (True, False, None)


def test_the_sentence_says_who_won():
    race = {
        "contestants": [
            {"title": "ours", "origin": "first", "losses": [2.0, 1.0], "latency_ms": 2},
            {"title": "theirs", "origin": "published", "losses": [2.0, 1.25], "latency_ms": 4},
        ],
        "winner": 0,
    }
    assert "won the race, with 20% less training loss than theirs, at 0.50 times" in cell_race.bought(race)
    assert "lost the race: theirs had 25% more" in cell_race.bought(race | {"winner": 1})


def test_sizes_keep_to_the_users_limits_and_an_aim_that_nothing_meets_takes_the_smallest():
    def sizer(**tune):
        return cell_race.Sizer(NetworkSpec(8, 2, 2, 12), TuneOptions(**tune), BudgetOptions(), timed=False)

    assert [sizer().width(each) for each in (TINY_CELL, PUBLISHED["gdas"])] == [24, 12]
    assert [sizer(max_channels=most).width(TINY_CELL) for most in (12, 64)] == [12, 24]
    cell = cell_race.Cell("it", "first", TINY_CELL)
    (entry,) = sizer(latency_ms=0, max_channels=6).entries([cell])
    assert entry["choice"]["retrain_channels"] == 4
    assert [each["choice"]["retrain_cells"] for each in sizer().other_depths(cell, entry)] == [3]
    assert sizer(max_cells=2).other_depths(cell, entry) == []


def test_a_model_of_the_source_is_tuned_for_the_target(tmp_path):
    options = RetrainOptions(cells=2, adaptation="none")
    for labeled, domain in ((None, "target"), (20, "source")):
        data = dataset(tmp_path / domain, target=stripes(300), labeled=labeled)
        assert scores.for_the_target(RetrainProblem.make(options, data), data).validation.domain == domain


def test_only_a_clear_label_free_lead_replaces_the_given_values():
    cases = ([0.7, 0.8], [0.3, 0.8], [None, 0.1])
    assert [scores.best_trial(scores.INFORMATION, each) for each in cases] == [0, 1, 1]
    assert scores.best_trial(scores.ACCURACY, cases[0]) == 1
