import collections
import shutil
from pathlib import Path

import numpy as np
import pytest

from components.core.files import read_json, write_json
from export import latency
from pipeline import compare
from pipeline.engine import migrate
from pipeline.presets import PRESETS

ROOT = Path("runs/a-to-b-comparison")


@pytest.fixture
def run(bench, monkeypatch):
    monkeypatch.setattr(
        latency, "measure_latency", lambda path, threads: latency.Latency(0.5, 0.6, threads, "")
    )
    return lambda *arguments: bench.call(compare.main, *bench.data, *arguments)


def result():
    return read_json(ROOT / "comparison.json")


def verdicts():
    return {each["baseline"]: each["verdict"] for each in result()["differences"]}


def test_without_labels_cells_and_weights_are_compared_and_nothing_is_done_twice(run):
    arguments = ("--target_labels=none", "--seeds=2", "--compare_jobs=2", "--threads=1")
    outcome = run(*arguments)
    counts = collections.Counter(outcome.ran)
    assert (outcome.status, counts["ingest"], counts["search"], counts["retrain"], counts["report"]) == (
        0,
        1,
        4,
        16,
        0,
    )
    assert verdicts() == {
        **dict.fromkeys(("source", "random", "random_search", "batch_norm", "dann"), "within_noise"),
        "published": "worse",
        "source_only": "better",
    }
    assert "AdaptNAS against Published cell: the baseline wins" in outcome.out

    arm = result()["arms"]["random"]
    scores = [
        read_json(ROOT / f"random-seed{seed}/evaluate/metrics.json")["target"]["accuracy"] for seed in (0, 1)
    ]
    assert arm["accuracy"] == pytest.approx(np.mean(scores))
    assert arm["runs"][0]["genotype"] != arm["runs"][1]["genotype"]
    assert result()["arms"]["source"]["runs"][1]["distance"]["after"] == 1.8
    options = {
        name: read_json(ROOT / f"{name}-seed1/run.json")["options"]
        for name in result()["arms"]
        if name != "default"
    }
    unmatched = {name for name, each in options.items() if each["tune_latency_ms"] != 0.55}
    assert unmatched == {"adaptnas", "source_only", "batch_norm", "dann"}
    assert options["random_search"]["derive_rivals"] == 8  # 6 cells in 20 s, and 9 s more for the search
    page = (ROOT / "comparison.html").read_text()
    for text in (
        "the baseline wins",
        "within the noise",
        "Search on the source alone",
        "AdaptNAS-S <",
        "against its latency",
    ):
        assert text in page
    assert page.count("<td>1.9</td>") == 4  # a row for each search, however many arms share it
    assert run(*arguments).ran == []


def test_a_failed_arm_stops_no_other_and_is_resumed(run, monkeypatch):
    monkeypatch.setenv("FAKE_FAULT", "search:SIGKILL:source")
    outcome = run("--seeds=1")
    arms = result()["arms"]
    assert outcome.status == 1
    assert {name: arm["finished"] for name, arm in arms.items()} == {
        **dict.fromkeys(("adaptnas", "adaptnas_s", "target", "random", "random_search", "published"), 1),
        "source": 0,
    }
    assert "Killed by signal 9" in (ROOT / "comparison.html").read_text()
    assert verdicts()["published"] == "undecided"
    monkeypatch.delenv("FAKE_FAULT")
    again = run("--seeds=1")
    assert (again.status, again.ran) == (
        0,
        ["search-resumed", "derive", "tune", "retrain", "evaluate", "export"],
    )


def test_the_users_own_run_is_reused_and_a_dropped_flag_is_forgotten(bench, run):
    bench.all()
    before, arguments = bench.snapshot(), ("--seeds=1", "--compare_arms=adaptnas")
    assert run(*arguments).ran == []
    assert (ROOT / "adaptnas-seed0/evaluate/predictions/target_test.npy").samefile(
        bench.folder / "evaluate/predictions/target_test.npy"
    )
    first = result()["arms"]
    assert run(*arguments, "--retrain_learning_rate=0.3").ran == ["tune", "retrain", "evaluate", "export"]
    assert run(*arguments).ran == []
    assert (result()["arms"], bench.snapshot()) == (first, before)


def test_a_given_cell_spares_the_weights_arms_a_search_and_names_stay_text(run):
    Path("<b>/unlabeled").parent.mkdir()
    Path("<b>/unlabeled").write_text("images")
    arguments = (
        "--target=<b>/unlabeled",
        f"--workdir={ROOT}",
        "--genotype=gdas",
        "--compare_arms=default,dann",
    )
    outcome = run(*arguments, "--seeds=1")
    assert (outcome.status, "search" in outcome.ran) == (0, False)
    assert "Accuracy is unknown" in outcome.out
    assert (result()["arms"]["dann"]["accuracy"], result()["differences"]) == (None, [])
    assert "&lt;b&gt;/unlabeled" in (ROOT / "comparison.html").read_text()


def test_a_gate_that_fails_every_run_exits_3(run):
    assert run("--seeds=1", "--compare_arms=random", "--min_accuracy=1").status == 3
    assert result()["arms"]["random"]["runs"][0]["error"] == "The accuracy is below the floor."


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--compare_arms=adaptnas,randm", "got 'randm'"),
        ("--search_method=source", "--compare_arms"),
        ("--target=nowhere", "nowhere does not exist"),
        ("--image_size=2", "too small"),
        ("--compare_arms=random,target --target_labels=none", "`target` cannot run"),
    ],
)
def test_bad_input_exits_2_before_any_training(run, arguments, message):
    outcome = run(*arguments.split())
    assert outcome.status == 2
    assert message in outcome.err
    assert set(outcome.ran) <= {"ingest"}


def test_an_old_comparison_goes_on_and_its_new_arms_get_its_values(run, monkeypatch):
    run("--compare_arms=adaptnas", "--seeds=1")
    monkeypatch.setattr(migrate, "_REWRITES", {})  # they are for the real stages' files
    for path in (*ROOT.glob("*/store"), *ROOT.glob("*/versions")):
        shutil.rmtree(path)
    for path in (*ROOT.rglob("manifest.json"), *ROOT.rglob("run.json")):
        write_json(path, read_json(path) | {"format": 1})
    monkeypatch.setitem(PRESETS, "quick", PRESETS["quick"] | {"retrain_learning_rate": 0.7})
    assert run("--compare_arms=adaptnas", "--seeds=1").ran == []
    outcome = run("--compare_arms=adaptnas,published", "--seeds=1")
    assert (outcome.status, outcome.ran.count("retrain"), outcome.ran.count("search")) == (0, 1, 0)
    assert read_json(ROOT / "published-seed0/run.json")["options"]["retrain_learning_rate"] == 0.1
