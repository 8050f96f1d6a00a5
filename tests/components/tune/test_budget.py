import pytest

from components.core.errors import GateError
from components.core.shared_options import BudgetOptions
from components.tune import budget
from export.latency import Latency
from models import NetworkSpec
from tests.components.domains import TINY_CELL

SPEC = NetworkSpec(32, 10, cells=8, channels=32)


def within(limit):
    """Time grows with depth and width, and parameters with the width's square."""
    return lambda cells, channels: budget.Candidate(
        cells, channels, cells * channels**2, cells**2 * channels, cells**2 * channels <= limit
    )


@pytest.mark.parametrize(
    ("limit", "expected"), [(10_000, (8, 32)), (1100, (6, 28)), (200, (3, 20)), (36, (3, 4))]
)
def test_the_largest_network_that_fits_is_taken(limit, expected):
    best, measured = budget.fit(SPEC, within(limit))
    assert (best.cells, best.channels) == expected
    assert len(measured) <= 17


def test_an_impossible_budget_fails_on_the_first_measurement():
    asked = []
    with pytest.raises(GateError, match="3 cells and 4 channels, has 48 parameters and takes 36 ms"):
        budget.fit(SPEC, lambda *size: asked.append(size) or within(35)(*size))
    assert asked == [(3, 4)]


def test_a_candidate_is_really_built_and_timed():
    limits = (
        BudgetOptions(max_latency_ms=1e6),
        BudgetOptions(max_latency_ms=0),
        BudgetOptions(max_parameters=99),
    )
    found = [budget.measure(TINY_CELL, SPEC, each, 3, 4) for each in limits]
    assert [each.fits for each in found] == [True, False, False]
    assert found[0].latency_ms > 0
    assert found[2].latency_ms is None


@pytest.mark.parametrize(("timings", "expected"), [((11, 12, 8), 8), ((30, 8), 30), ((11, 11, 11, 8), 11)])
def test_only_a_near_miss_is_timed_again(monkeypatch, timings, expected):
    latencies = (Latency(each, each, 1, "") for each in timings)
    monkeypatch.setattr(budget, "measure_latency", lambda path, threads: next(latencies))
    assert budget._latency(None, 1, limit=10) == expected


def test_a_slow_odd_width_does_not_hide_a_wider_one_that_fits():
    found, _ = budget.widest(32, lambda width: budget.Candidate(3, width, width, None, width in (8, 16, 24)))
    assert found.channels == 24
