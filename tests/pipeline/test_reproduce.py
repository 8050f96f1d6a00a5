import shutil
from pathlib import Path

import numpy as np
import pytest

from components.core.files import write_json
from pipeline import reproduce
from pipeline.engine import results


def again(bench, *arguments):
    return bench.call(reproduce.main, f"--workdir={bench.folder}", *arguments)


def test_a_run_repeats_with_each_stages_threads_and_its_timed_choice(bench):
    """The fake weights depend on the thread count, and the fake choice on the clock."""
    bench.named("ingest,search", *bench.data, "--threads=5", "--max_latency_ms=9")
    bench.all("--threads=3", "--max_latency_ms=9")
    Path("models").mkdir()
    Path("models/__init__.py").write_text("raise ImportError('the wrong models')")
    before, outcome = bench.snapshot(), again(bench)
    assert (outcome.status, outcome.ran) == (0, [name for name in results.COMPARED if name != "teach"])
    assert "identical" in outcome.out
    assert bench.snapshot() == before


def test_the_first_stage_that_differs_is_named_with_a_likely_cause(bench):
    bench.all("--threads=3", "--genotype=random")
    outcome = again(bench, "--threads=4", "--reproduce_into=second")
    assert outcome.status == 3
    assert "retrain is the first stage that differs, in model.keras: layers/dense/vars/0" in outcome.err
    assert "threads was 3, now 4" in outcome.err
    assert Path("second/retrain/model.keras").exists()


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda run: (run / "export/labels.txt").write_text("b\na\n"), "export/labels.txt was altered"),
        (lambda run: (run / "report/index.html").unlink(), "report/index.html is missing"),
        (lambda run: shutil.rmtree(run / "derive"), "derive/manifest.json is missing"),
        (lambda run: Path("a").write_text("other"), "ingest is the first stage that differs"),
    ],
)
def test_damage_and_changed_data_exit_3_before_any_work(bench, harm, message):
    bench.all()
    harm(bench.folder)
    outcome = again(bench)
    assert (outcome.status, outcome.ran) == (3, [])
    assert message in outcome.err


def test_what_is_not_a_finished_run_exits_2(bench):
    outcomes = {"Name the run": bench.call(reproduce.main), "holds no run": again(bench)}
    bench.named("ingest,search", *bench.data)
    outcomes["no current export"] = again(bench)
    bench.all()
    outcomes["not an empty folder"] = again(bench, "--reproduce_into=runs")
    bench.named("derive", "--retrain_learning_rate=0.3")
    outcomes["tune is stale"] = again(bench)
    for message, outcome in outcomes.items():
        assert outcome.status == 2
        assert message in outcome.err


@pytest.mark.parametrize(
    ("other", "difference"),
    [
        ({"x": np.float32([0, np.nan])}, None),
        ({"x": np.float32([1e-45, np.nan])}, "x.npy"),
        ({"x": np.float32([[0, np.nan]])}, "x.npy"),
        ({"x": np.float32([0, np.nan]), "y": np.zeros(1)}, "y.npy"),
    ],
)
def test_arrays_are_compared_bit_for_bit(tmp_path, other, difference):
    for name, arrays in (("one", {"x": np.float32([0, np.nan])}), ("other", other)):
        (tmp_path / name).mkdir()
        write_json(tmp_path / name / "summary.json", {"classes": ["a"], "name": name})
        for key, array in arrays.items():
            np.save(tmp_path / name / key, array)
    assert results.first_difference("ingest", tmp_path / "one", tmp_path / "other") == difference
