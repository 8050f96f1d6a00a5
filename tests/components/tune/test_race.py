from pathlib import Path

import numpy as np
import pytest

from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem
from components.tune import race
from components.tune.lineup import Limits, lineup
from models.pretrained.network import Pretrained
from tests.components.domains import dataset, stripes
from tests.models.pretrained import write_resnet, write_transformer

SIZES = [56, 84, 112, 128, 168, 224]


def result(wrong, latency, adds=None):
    hits = "".join("0" if index in wrong else "1" for index in range(100))
    return {"hits": hits, "latency_ms": latency, "multiply_adds": adds or latency}


def test_without_a_budget_the_fastest_within_noise_wins_and_with_one_the_best():
    results = [result(range(5), 100), result(range(3, 9), 50), result(range(15), 10)]
    assert (race.winner(results, budgeted=False), race.winner(results, budgeted=True)) == (1, 0)


def test_a_handful_of_images_gives_no_faster_network_the_benefit_of_the_doubt():
    results = [
        result(wrong, latency) | {"hits": "1111"[: 4 - len(wrong)] + "0" * len(wrong)}
        for wrong, latency in (([], 80), ([], 9), ([0], 5))
    ]
    assert race.winner(results, budgeted=False) == 0


def test_timings_that_could_swap_decide_nothing():
    assert {race.winner([result([], a, 7), result([], b, 5)], False) for a, b in ((10, 11), (11, 10))} == {1}


@pytest.fixture(scope="module")
def networks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks")
    return [
        Pretrained(write_transformer(folder / "slow", depth=12)),
        Pretrained(write_resnet(folder / "fast")),
    ]


def latency(each):
    speed = {"slow": 10, "fast": 1}[Path(each.stem.network.folder).name]
    return (each.stem.size / 56) ** 2 * (speed * each.stem.cut + each.cells * each.channels / 64)


@pytest.mark.parametrize("limit", [0.5, 1.5, 4, 10, 30, 100, 1000, np.inf])
def test_every_contestant_fits_and_every_stem_with_cells_also_runs_without(networks, limit):
    found = lineup(networks, Limits(SIZES, budgeted=limit < np.inf), lambda each: latency(each) <= limit)
    assert all(latency(each) <= limit for each in found)
    assert any(each.cells for each in found) == (limit > 1)
    stems = {
        cells: {str(each.stem) for each in found if bool(each.cells) == cells} for cells in (False, True)
    }
    assert stems[True] <= stems[False]
    assert limit in (0.5, np.inf) or max(map(latency, found)) > limit / 2  # the budget is used


def test_the_sizes_that_were_given_are_limits(networks):
    found = lineup(networks, Limits([56, 64], cells=1, channels=8, budgeted=True), lambda each: True)
    assert {(each.cells, each.channels) for each in found} == {(0, 0), (1, 8)}
    assert max(each.stem.size for each in found) == 64


def test_no_trial_learns_from_an_image_that_judges_it_and_no_test_image_judges(tmp_path):
    data = dataset(tmp_path, target=stripes(300, seed=1))
    course = race.Course.make(RetrainProblem.make(RetrainOptions(cells=2), data))
    assert (course.score, len(course.judged)) == ("validation accuracy", 60 + 54)
    for others in (course.problem.target, course.problem.train, data.subset("target", "test")):
        assert not set(others.rows) & set(course.judged.rows)
