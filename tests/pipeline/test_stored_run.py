"""Runs stored in format version 1 must open in every later release. Never regenerate the archive.

It holds a tiny run on generated stripes, both `finished` and `interrupted` in retraining, and one image.
"""

import dataclasses
import json
import shlex
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

from components.core.files import read_json, write_json
from pipeline import evaluate, predict, run
from pipeline.engine import recipes, stages
from pipeline.engine.folder import RunFolder
from tests.pipeline.real import write_domains

ARCHIVE = Path(__file__).parents[1] / "fixtures/runs_format_1.tar.gz"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """As a later release would meet them, in which every stage has a newer algorithm."""
    newer = {name: stages.get(name) for name in stages.NAMES}
    newer = {name: dataclasses.replace(stage, version=stage.version + 1) for name, stage in newer.items()}
    monkeypatch.setattr(stages, "get", newer.__getitem__)
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def predicted(model, stored, capsys):
    capsys.readouterr()
    assert predict.main([f"--model={model}", str(stored / "class_1.png")]) == 0
    return capsys.readouterr().out.splitlines()[1].split(",")[1]


def test_a_finished_run_opens_predicts_and_exports_again(stored, capsys):
    workdir = stored / "finished"
    assert predicted(workdir / "export", stored, capsys) == "1"
    assert (
        run.main([f"--workdir={workdir}", "--stage=search,derive,tune,retrain,evaluate,export,report"]) == 0
    )
    assert capsys.readouterr().err.count("unchanged, skipped") == 7
    assert run.main([f"--workdir={workdir}", "--stage=export,report", "--min_accuracy=0.9"]) == 0
    assert "export: done" in capsys.readouterr().err
    assert predicted(workdir / "export", stored, capsys) == "1"


def test_a_finished_run_runs_no_new_stage_however_often_its_command_is_repeated(stored, capsys):
    command = shlex.split(read_json(stored / "finished/run.json")["command"])[3:]
    command += [*write_domains(stored / "data"), f"--workdir={stored / 'finished'}"]
    for _ in range(2):
        assert run.main(command) == 0
        assert capsys.readouterr().err.count("unchanged, skipped") == 8
    assert read_json(stored / "finished/run.json")["options"]["pretrained"] == "none"
    assert run.main([*command, "--stage=ingest", "--pretrained=auto"]) == 0
    assert "ingest: running, because --pretrained" in capsys.readouterr().err


def test_a_released_export_is_scored_and_cannot_tell_drift(stored, capsys):
    write_domains(stored / "data")
    assert (
        evaluate.main([f"--model={stored / 'finished/export'}", "--json", str(stored / "data/target.npz")])
        == 0
    )
    found = json.loads(capsys.readouterr().out)
    assert (found["accuracy"] > 0.9, found["count"], found["drift"]) == (True, 150, None)


def test_a_finished_run_gets_a_verdict_without_training(stored, capsys):
    flags = [f"--workdir={stored / 'finished'}", "--stage=evaluate,export,report"]
    assert run.main(flags) == 0
    assert "add --assess" in capsys.readouterr().out
    assert run.main([*flags, "--require_verdict=check"]) == 0
    out, err = capsys.readouterr()
    assert out.split()[:2] == ["Verdict", read_json(stored / "finished/evaluate/verdict.json")["verdict"]]
    assert "retrain" not in err and (stored / "finished/export/statistics.npz").exists()


def test_an_interrupted_run_resumes(stored, capsys):
    workdir = stored / "interrupted"
    assert run.main([f"--workdir={workdir}", "--stage=retrain,evaluate,export"]) == 0
    assert "retrain: resuming after step 99 of 120" in capsys.readouterr().err
    assert read_json(workdir / "evaluate/metrics.json")["target"]["accuracy"] > 0.9
    assert predicted(workdir, stored, capsys) == "1"


def test_new_data_with_the_same_images_retrains_nothing_even_without_the_old_copy(stored, capsys):
    """Format 1 hashed all of ingest into its readers' recipes, paths included."""
    workdir, data = stored / "finished", write_domains(stored / "data")
    model = (workdir / "retrain/model.keras").read_bytes()
    assert run.main([f"--workdir={workdir}", "--stage=ingest", *data]) == 0
    with np.load(stored / "data/source.npz") as arrays:
        np.savez_compressed(stored / "data/source.npz", **dict(arrays))
    assert run.main([f"--workdir={workdir}", "--stage=ingest"]) == 0
    assert "ingest: running" in capsys.readouterr().err
    shutil.rmtree(workdir / "set_aside")
    shutil.rmtree(workdir / "retrain/tensorboard")
    (workdir / "search/curves.jsonl").unlink()
    assert (
        run.main([f"--workdir={workdir}", "--stage=search,derive,tune,retrain,evaluate,export,report"]) == 0
    )
    assert "retrain: unchanged, skipped" in capsys.readouterr().err
    assert (workdir / "retrain/model.keras").read_bytes() == model


def test_predict_uses_an_outdated_export_and_says_so(stored, capsys):
    workdir = stored / "finished"
    assert (
        run.main(
            [f"--workdir={workdir}", "--stage=ingest", *write_domains(stored / "data"), "--ingest_seed=1"]
        )
        == 0
    )
    assert predict.main([f"--model={workdir}", str(stored / "class_1.png")]) == 0
    out, err = capsys.readouterr()
    assert out.splitlines()[-1].split(",")[1] == "1"
    assert "older than the data" in err.splitlines()[-1]


def test_an_old_model_outlives_an_experiment_and_the_loss_of_run_json(stored, capsys):
    command = shlex.split(read_json(stored / "finished/run.json")["command"])[3:]
    command += [*write_domains(stored / "data"), f"--workdir={stored / 'finished'}"]
    assert run.main([*command, "--stage=ingest,search,derive,tune", "--retrain_balance=1"]) == 0
    assert "tune: running, because --retrain_balance" in capsys.readouterr().err
    assert run.main(command) == 0
    assert "running" not in capsys.readouterr().err
    (stored / "finished/run.json").unlink()
    assert run.main(command) == 0
    assert "running" not in capsys.readouterr().err


def test_an_altered_ingest_is_not_taken_for_what_the_model_was_made_from(stored):
    folder = RunFolder(stored / "finished")
    retrain, summary = folder.in_place("retrain"), folder.path / "ingest/summary.json"
    assert recipes.recipe_of(retrain, folder).inputs["ingest"] != retrain.manifest.recipe.inputs["ingest"]
    write_json(summary, read_json(summary) | {"classes": ["other", "names"]})
    assert recipes.recipe_of(retrain, folder).inputs["ingest"] == retrain.manifest.recipe.inputs["ingest"]


def test_a_run_can_be_given_its_own_cell_with_new_data(stored):
    workdir, data = stored / "finished", write_domains(stored / "data")
    cell = read_json(workdir / "derive/genotype.json")
    flags = [*data, f"--genotype={workdir}/derive/genotype.json", "--ingest_seed=1"]
    assert run.main([f"--workdir={workdir}", "--stage=ingest", *flags]) == 0
    assert run.main([f"--workdir={workdir}", "--stage=derive"]) == 0
    assert read_json(workdir / "derive/genotype.json") == cell
