import pytest

from components.core.errors import GateError
from components.core.stage import Context, Settings
from components.selection import budget
from export.latency import Latency
from models import NetworkSpec, backbones
from models.spec import Cells, ModelSpec
from tests.components.domains import TINY_CELL, dataset
from tests.models.pretrained import write_transformer

FRAME = NetworkSpec(32, 10, cells=4, channels=12)


def context_in(folder, **limits):
    return Context(Settings(limits), folder / "tune", {"ingest": folder})


def test_the_largest_size_is_found_in_a_few_timings(tmp_path, monkeypatch):
    monkeypatch.setattr(budget.Budget, "_measure", lambda self, spec: (1, 1, (spec.size / 56) ** 2, 1))
    network, known = backbones.load(write_transformer(tmp_path)), {}
    own = budget.Budget(context_in(tmp_path), FRAME, known, aim_ms=4.1)
    assert own.largest([ModelSpec.probe(network, size) for size in network.sizes(448)]).size == 112
    assert len(known) <= 4


@pytest.mark.parametrize(
    ("limits", "text"),
    [
        ({"max_latency_ms": 0}, "and takes .* ms"),
        ({"max_parameters": 99}, r"parameters in \d+ kB\. Raise"),
        ({"max_megabytes": 0.001}, "--max_megabytes"),
    ],
)
def test_a_candidate_is_really_built_and_an_impossible_budget_says_what_it_takes(tmp_path, limits, text):
    spec, _ = ModelSpec(32, cells=Cells(TINY_CELL, 2, 4)), dataset(tmp_path)
    assert budget.Budget(context_in(tmp_path, max_latency_ms=1e6, max_megabytes=1), FRAME, {}).fits(spec)
    with pytest.raises(GateError, match=f"of 2 cells of 4 channels, has .*{text}"):
        budget.Budget(context_in(tmp_path, **limits), FRAME, {}).require(spec)


@pytest.mark.parametrize(("timings", "expected"), [((11, 12, 8), 8), ((30, 8), 30), ((11, 11, 11, 8), 11)])
def test_only_a_near_miss_is_timed_again(tmp_path, monkeypatch, timings, expected):
    latencies = (Latency(each, each, 1, "", 1) for each in timings)
    monkeypatch.setattr(budget, "measure_latency", lambda *_: next(latencies))
    assert budget.timed(context_in(tmp_path), None, "a", 10, near=1.25).median_ms == expected


def test_the_gate_is_given_the_yardstick_that_the_candidates_had(tmp_path, monkeypatch):
    given = []
    monkeypatch.setattr(
        budget, "measure_latency", lambda path, threads, best: given.append(best) or Latency(1, 1, 1, "", 0.2)
    )
    for _ in range(2):
        budget.timed(context_in(tmp_path), None, "a", 10)
    assert given == [float("inf"), 0.2]


def test_a_network_that_has_fitted_still_fits_when_the_machine_gets_busy(tmp_path, monkeypatch):
    latencies = (Latency(each, each, 1, "", 1) for each in (8, *[13] * 7))
    monkeypatch.setattr(budget, "measure_latency", lambda *_: next(latencies))
    found = [budget.timed(context_in(tmp_path), None, network, 10).median_ms for network in "aab"]
    assert found == [8, 8, 13]
    assert budget.timed(context_in(tmp_path, latency_threads=2), None, "a", 10).median_ms == 13
