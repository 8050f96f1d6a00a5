import types

import pytest
from components.selection.candidates import Space

from components.core.errors import GateError
from components.core.shared_options import BudgetOptions
from components.core.stage import Context, Settings
from components.data.teacher import Member
from components.features.cache import Cache
from components.selection import budget
from export.latency import Latency
from models import PUBLISHED, NetworkSpec, backbones
from models.spec import Cells, ModelSpec
from tests.components.domains import TINY_CELL
from tests.models.pretrained import write_resnet, write_transformer

FRAME = NetworkSpec(32, 10, cells=4, channels=12)


def context_in(folder, **limits):
    return Context(Settings({BudgetOptions: BudgetOptions(**limits)}), folder / "tune", {})


def latency(spec):
    cells = spec.cells.count * spec.cells.channels if spec.cells else 0
    if not spec.backbone:
        return cells
    return (spec.size / 56) ** 2 * ({"slow": 10, "fast": 1}[spec.backbone.name] * spec.cut + cells / 64)


class Pretend(budget.Budget):
    def _measure(self, spec):
        return 1, 1, latency(spec)


@pytest.fixture
def space(tmp_path):
    writers = {"slow": lambda folder: write_transformer(folder, depth=12), "fast": write_resnet}
    known = {name: backbones.load(write(tmp_path / name), name) for name, write in writers.items()}

    def make(limit=None, size=224, **limits):
        data = types.SimpleNamespace(size_limit=size, image_size=32, facts={"size_given": False})
        teacher = types.SimpleNamespace(
            members={"slow": Member(max(size, 224), 12)}, saw_all=lambda key: True
        )
        shelf = types.SimpleNamespace(teacher=teacher, backbones=known, data=data)
        return Space(shelf, Pretend(context_in(tmp_path), FRAME, Cache(tmp_path, 0), limit), FRAME, limits)

    return make


@pytest.mark.parametrize("limit", [0.5, 1.5, 4, 10, 30, 100, 1000])
def test_every_candidate_fits_and_the_budget_is_used(space, limit):
    own = space(limit)
    probes = list(own.probes())
    others = [
        *own.resized(probes[0]),
        *own.tuned(probes),
        *own.under_cells(probes[0], [TINY_CELL, PUBLISHED["gdas"]]),
    ]
    assert limit / 2 < max(map(latency, probes)) <= limit
    assert all(latency(each) <= limit for each in others)
    assert any(each.tuned for each in others)
    assert any(each.cells for each in others) or limit < 1


def test_without_a_budget_each_backbone_enters_whole_and_the_teacher_first(space):
    assert [(x.backbone.name, x.cut, x.size) for x in space(size=450).probes()] == [
        ("slow", 12, 448),
        ("fast", 4, 450),
    ]


def test_the_sizes_that_were_given_are_limits(space):
    own = space(1e6, 64, cells=1, channels=8)
    found = own.under_cells(list(own.probes())[-1], [TINY_CELL])
    assert {(each.size, each.cells.count, each.cells.channels) for each in found} == {(64, 1, 8)}


def test_from_scratch_a_cell_of_few_nodes_is_wider_and_a_budget_narrows_it(space):
    def sizes(found):
        return [(each.cells.count, each.cells.channels) for each in found]

    cells = [TINY_CELL, PUBLISHED["gdas"]]
    assert sizes(space().from_scratch(cells, widen=True)) == [(4, 24), (4, 12)]
    assert sizes(space(channels=12).from_scratch(cells, widen=True)) == [(4, 12), (4, 12)]
    assert sizes(space(13).from_scratch(cells[:1], widen=True)) == [(3, 4)]
    (leader,) = space(33).from_scratch(cells[:1], widen=True)
    assert sizes([leader, *space(33).other_depths(leader, True)]) == [(4, 8), (5, 6), (3, 10), (2, 16)]
    assert sizes(space(33, cells=4).other_depths(leader, True)) == [(3, 10), (2, 16)]


def test_the_largest_size_is_found_in_a_few_timings(space):
    own = space(17)
    assert next(own.probes()).size == 112
    assert len(own.budget._known) <= 4


def test_a_candidate_is_really_built_and_an_impossible_budget_says_what_it_takes(tmp_path):
    spec = ModelSpec(32, cells=Cells(TINY_CELL, 2, 4))
    assert budget.Budget(context_in(tmp_path, max_latency_ms=1e6), FRAME, Cache(tmp_path, 0)).fits(spec)
    for limits, text in (
        ({"max_latency_ms": 0}, "and takes .* ms"),
        ({"max_parameters": 99}, r"parameters\. Raise"),
    ):
        with pytest.raises(GateError, match=f"of 2 cells of 4 channels, has .*{text}"):
            budget.Budget(context_in(tmp_path, **limits), FRAME, Cache(tmp_path, 0)).require(spec)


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
