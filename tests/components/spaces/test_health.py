import numpy as np
import pytest

from components.data.store import Subset
from components.spaces.cells import health
from components.spaces.cells.problem import SearchProblem
from components.training.options import Length
from models import NetworkSpec

OPERATIONS = ["none", "skip_connect", "sep_conv_3x3", "dil_conv_3x3"]


def logits(*leads):
    return np.tile(leads, (2, 14, 1)).astype(float)


def warnings(logits, rate=0.03, steps=100, cells=4):
    return " ".join(health.warnings(logits, OPERATIONS, NetworkSpec(8, 2, cells=cells), rate, steps))


@pytest.mark.parametrize(("accuracy", "warns"), [(0.22, True), (0.3, False)])
def test_a_supernet_at_chance_warns(accuracy, warns):
    half = {"source": Subset(None, np.arange(500), np.arange(500) % 5)}
    problem = SearchProblem("source", "classes", 1.0, half, half, NetworkSpec(8, 5), Length(300, 50))
    curves = [{"step": 100, "validation_accuracy": 0.9}, {"step": 300, "validation_accuracy": accuracy}]
    assert bool(health.learning_warnings(curves, problem, 10)) == warns


def test_warnings_about_the_architecture():
    assert health.describe(logits(0, 0, 0, 0), OPERATIONS)["entropy"] == pytest.approx(1)
    assert "barely moved" in warnings(logits(0, 0, 0.05, 0))
    assert "collapsed: 100%" in warnings(logits(0, 3, 0, 0))
    assert not warnings(logits(0, 0, 3, 0))
    assert "normal cell is a random" in warnings(logits(0, 0, 3, 0), cells=2)


def test_edges_that_prefer_none_are_no_collapse():
    assert health.describe(logits(3, 0, 2, 0), OPERATIONS)["parameter_free_share"] == 0
    assert not warnings(logits(3, 0, 2, 0))


def test_at_the_papers_rate_a_steady_preference_is_told_from_a_random_walk():
    rng, rate, steps = np.random.default_rng(0), 3e-4, 1000
    walk = rate * rng.normal(size=(steps, 2, 14, 4)).sum(0)
    assert "barely moved" in warnings(walk, rate, steps)
    assert not warnings(walk + logits(0, 0, 0.2 * rate * steps, 0), rate, steps)
    assert "barely moved" in warnings(1e-3 * rng.normal(size=walk.shape), 0, steps)
