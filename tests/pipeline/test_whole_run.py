"""The real stages, end to end. One run is shared, and the others are compared with it."""

import re
import shutil
import signal

import pytest

from components.core.files import read_json, read_json_lines
from pipeline import run
from pipeline.engine import stages
from tests.pipeline.real import KILLED_IN_A_SAVE, TINY, differences, finish, start, write_domains

FLAGS = [*TINY, "--target_labels=none", "--tune_trials=2", "--tune_steps=10"]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    data = write_domains(folder)
    return folder / "run", data, finish(start(*FLAGS, *data, f"--workdir={folder / 'run'}"))


def test_one_command_goes_from_two_domains_to_a_model(whole):
    workdir, _, output = whole
    for file in ("derive/genotype.json", "retrain/model.keras", "export/saved_model", "report/index.html"):
        assert (workdir / file).exists()
    assert read_json(workdir / "evaluate/metrics.json")["target"]["accuracy"] > 0.9
    assert str(workdir / "export/model.onnx") in output
    shares = re.search(r"Its answers +[01]: (\d+)%, [01]: (\d+)%", output).groups()
    assert list(map(int, shares)) == pytest.approx([50, 50], abs=10) and "Next to never" not in output
    assert not [
        line for line in output.splitlines() if line.startswith(("I0", "W0", "E0", "WARNING", "INFO"))
    ]


def test_the_search_records_its_health_and_the_papers_analysis(whole):
    search = whole[0] / "search"
    lines, summary = read_json_lines(search / "history.jsonl"), read_json(search / "summary.json")
    assert [line["epoch"] for line in lines] == list(range(1, len(lines) + 1))
    assert all({"discriminator_accuracy", "entropy", "parameter_free_share"} <= set(line) for line in lines)
    assert (summary["method"], summary["labels"]["target"], summary["bound"]["name"]) == (
        "adaptnas_s",
        0,
        "Theorem 2",
    )
    assert summary["bound"]["terms"]["domain distance"] == summary["distance"]["after"] / 2
    assert summary["distance"]["before"] < 0.5  # both domains are the same stripes


def test_tuning_starts_from_the_preset_and_hands_its_best_to_retraining(whole):
    summary, choice = (read_json(whole[0] / "tune" / name) for name in ("summary.json", "choice.json"))
    assert summary["score"] == "agreement with the ensemble"
    assert summary["trials"][0]["values"]["retrain_learning_rate"] == 0.1
    assert summary["trials"][summary["best"]]["values"].items() == choice["options"].items()


def test_the_tables_default_row_is_the_cell_that_ships(whole):
    choice, model = read_json(whole[0] / "tune/choice.json"), read_json(whole[0] / "export/model.json")
    assert {row["origin"] for row in choice["frontier"]} == {"search", "chain"}
    (row,) = (each for each in choice["frontier"] if each["id"] == choice["id"])
    assert row["model"]["cells"]["genotype"] == model["genotype"]
    assert "agreement with the ensemble" in (whole[0] / "report/index.html").read_text("utf-8")


def test_each_stage_has_one_line_of_the_console(whole):
    lines = [each for each in whole[2].splitlines() if each.partition(":")[0] in stages.NAMES]
    assert [each.partition(":")[0] for each in lines] == [name for name in stages.NAMES if name != "teach"]


def test_a_second_run_skips_everything(whole, capsys):
    assert run.main([*FLAGS, *whole[1], f"--workdir={whole[0]}"]) == 0
    assert capsys.readouterr().err.count("unchanged, skipped") == 8


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--image_size=1", "too small"),
        ("--search_method=target", "needs target labels"),
        ("--retrain_on=target", "needs target labels"),
        ("--cpu_replicas=3", "batch_size=8"),
    ],
)
def test_an_impossible_run_is_refused_before_any_training(whole, tmp_path, capsys, flag, message):
    assert run.main([*FLAGS, *whole[1], f"--workdir={tmp_path}", flag]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("search*"))


def test_a_budget_shrinks_the_network_or_fails_at_once(whole, tmp_path, capsys):
    shutil.copytree(whole[0], tmp_path / "run")
    flags = [f"--workdir={tmp_path / 'run'}", "--stage=tune", "--tune_trials=0", "--retrain_channels=16"]
    assert run.main([*flags, "--max_latency_ms=0"]) == 3
    assert "The smallest, of 2 cells of 4 channels" in capsys.readouterr().err
    assert run.main([*flags, "--max_latency_ms=", "--max_parameters=2500"]) == 0
    assert all(
        1200 < x["parameters"] <= 2500 for x in read_json(tmp_path / "run/tune/choice.json")["frontier"]
    )
    assert read_json(tmp_path / "run/tune/choice.json")["model"]["cells"]["channels"] < 16


@pytest.mark.slow
def test_a_run_killed_in_its_saves_resumes_to_the_same_bits(whole, tmp_path):
    flags = [*FLAGS, *whole[1], f"--workdir={tmp_path}", "--checkpoint_seconds=0"]
    finish(start(*flags, code=KILLED_IN_A_SAVE, FATAL_SAVE="20"), -signal.SIGKILL)
    output = finish(start(*flags, code=KILLED_IN_A_SAVE, FATAL_SAVE="61"), -signal.SIGKILL)
    assert "search: resuming after step 19 of 30" in output
    assert "retrain: resuming after step 49 of 120" in finish(start(*flags))
    assert differences(whole[0], tmp_path) == {}


@pytest.mark.slow
def test_hidden_target_labels_change_no_bit_of_the_cell_or_the_weights(whole, tmp_path):
    finish(
        start(*FLAGS, *write_domains(tmp_path, shuffle_target_labels=True), f"--workdir={tmp_path / 'run'}")
    )
    assert set(differences(whole[0], tmp_path / "run")) == {"ingest", "evaluate"}


@pytest.mark.slow
def test_a_dry_run_gives_a_rough_time_and_writes_nothing(whole, tmp_path):
    output = finish(start(*FLAGS, *whole[1], f"--workdir={tmp_path / 'run'}", "--dry_run"))
    assert "rough: " in output
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_diverging_run_stops_with_advice(whole, tmp_path):
    flags = [
        "--genotype=adaptnas",
        "--tune_trials=0",
        "--retrain_learning_rate=1e30",
        "--checkpoint_seconds=0",
    ]
    output = finish(start(*FLAGS, *whole[1], f"--workdir={tmp_path}", *flags), 1)
    assert "is not finite" in output
    assert "Traceback" not in output
    assert (tmp_path / "retrain.partial/checkpoint.npz").exists()


def test_a_budget_that_picks_the_same_network_repeats_no_training(whole, tmp_path, capsys):
    shutil.copytree(whole[0], tmp_path / "run")
    assert (
        run.main([f"--workdir={tmp_path / 'run'}", "--stage=tune,retrain", "--max_parameters=1000000"]) == 0
    )
    output = capsys.readouterr().err
    assert "(chose " in output
    assert "retrain: unchanged" in output


def test_ignored_labels_leave_an_unlabeled_target_and_a_cap_cuts_the_presets_steps(whole, tmp_path):
    flags = ["--preset=smoke", "--target_labels=ignore", "--retrain_max_steps=7", "--ingest_color_matters"]
    assert run.main([*whole[1], f"--workdir={tmp_path}", "--stage=ingest", *flags]) == 0
    summary = read_json(tmp_path / "ingest/summary.json")
    assert (summary["target"]["classes"], summary["target"]["unlabeled"]) == ([], 150)
    assert summary["picks"]["color_matters"]
    assert read_json(tmp_path / "run.json")["options"]["retrain_steps"] == 7
