"""Runs of 0.1.0 to 0.3.0 must open in every later release. Never regenerate the archives.

That of 0.1.0 holds a tiny run on generated stripes, both `finished` and `interrupted` in retraining, and one
image. That of 0.2.0 holds `run`, with a teacher, a pretrained stem, trials, labels and two versions; its data
and networks; and each version's answers. That of 0.3.0 is alike, and two of its labels are "none of these".
"""

import contextlib
import dataclasses
import itertools
import json
import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import adaptnas
from components.core.files import file_digest, read_json, write_json
from components.data.store import Dataset
from components.features import hub
from pipeline import evaluate, label, predict, presets, reproduce, run, versions
from pipeline.engine import flags, migrate, stages
from pipeline.engine.folder import RunFolder, locked
from pipeline.engine.plan import Planner
from pipeline.engine.request import resolve
from pipeline.engine.store import Result
from tests.pipeline.real import fill_in, write_domains

FIXTURES = Path(__file__).parents[1] / "fixtures"
ARCHIVE = FIXTURES / "runs_format_1.tar.gz"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """As a later release would meet them, in which every stage has a newer algorithm."""
    newer = {name: stages.get(name) for name in stages.NAMES}
    newer = {name: dataclasses.replace(stage, version=stage.version + 1) for name, stage in newer.items()}
    monkeypatch.setattr(stages, "get", newer.__getitem__)
    for flag, value in {"retrain_weight_decay": 0.01, "search_gamma": 0.3}.items():
        monkeypatch.setitem(presets.PRESETS["smoke"], flag, value)
    for path in (ARCHIVE, FIXTURES / "run_0.2.0.tar.xz"):
        shutil.unpack_archive(path, tmp_path)
    for path in (tmp_path / "run").rglob("run.json"):  # an update takes no networks from another place
        path.write_text(path.read_text().replace("/tmp/colors", str(tmp_path)))
    return tmp_path


def command_of(stored, name):
    """The run's whole command, as its user would type it today."""
    words = shlex.split(read_json(stored / name / "run.json")["command"])[3:]
    if name != "run":
        words = [x for x in words if not x.startswith("--source=")] + list(write_domains(stored / "data"))
    typed = []
    for flag, _, value in (word[2:].partition("=") for word in words):
        typed += flags.arguments({flag: value} if flag == "preset" else migrate._translated({flag: value}))
    return [*typed, f"--workdir={stored / name}"]


def ran(capsys):
    return re.findall(r"^(\w+): (?:running|resuming)", capsys.readouterr().err, re.MULTILINE)


def stale(workdir):
    request = resolve({"workdir": str(workdir), "stage": "report"})
    plan = Planner(request, workdir / ".cache").plan()
    return [name for name, state in plan.items() if not isinstance(state, Result)]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in files}


def assert_answers(stored, model, version, capsys):
    capsys.readouterr()
    assert predict.main([f"--model={model}", str(stored / "target")]) == 0
    texts = capsys.readouterr().out, (stored / f"answers_{version}.csv").read_text()
    now, then = (np.array([line.split(",")[1:] for line in text.splitlines()[1:]]) for text in texts)
    assert now[:, 0].tolist() == then[:, 0].tolist()
    np.testing.assert_allclose(now[:, 1].astype(float), then[:, 1].astype(float), atol=2e-5)


def predicted(model, stored, capsys):
    capsys.readouterr()
    assert predict.main([f"--model={model}", str(stored / "class_1.png")]) == 0
    return capsys.readouterr().out.splitlines()[1].split(",")[1]


def test_a_run_of_0_1_0_gets_a_verdict_and_then_repeats_without_work(stored, capsys):
    workdir, command = stored / "finished", command_of(stored, "finished")
    assert predicted(workdir / "export", stored, capsys) == "1"
    assert run.main(command) == 0
    assert ran(capsys) == ["evaluate", "export", "report"]
    assert (workdir / "export/statistics.npz").exists()
    assert predicted(workdir / "export", stored, capsys) == "1"
    assert (run.main(command), ran(capsys)) == (0, [])

    experiment = [*command, "--stage=ingest", "--ingest_seed=1", "--retrain_balance=1"]
    assert (run.main(experiment), ran(capsys)) == (0, ["ingest"])
    assert (run.main(command), ran(capsys)) == (0, [])
    (workdir / "run.json").unlink()
    assert (run.main(command), ran(capsys)) == (0, [])


@pytest.mark.parametrize("lost", [False, True])
def test_a_run_of_0_2_0_repeats_without_work(stored, capsys, lost):
    workdir, command = stored / "run", command_of(stored, "run")
    if lost:
        (workdir / "run.json").unlink()
    for _ in range(2):
        assert (run.main(command), ran(capsys)) == (0, [])
    assert_answers(stored, workdir, 2, capsys)


def test_a_run_of_0_1_0_that_0_2_0_continued_keeps_its_values(stored, capsys):
    command, path = command_of(stored, "finished"), stored / "finished/run.json"
    record = read_json(path)
    kept = {flag: value for flag, value in migrate._AS_AT_FIRST.items() if value is not None}
    given = kept | {"retrain_balance": 1.0}
    write_json(path, record | {x: record[x] | given for x in ("flags", "options")} | {"predates": list(kept)})
    assert (run.main(command), ran(capsys)) == (0, ["evaluate", "export", "report"])
    assert not {"assess", "ingest_version"} & set(read_json(path)["flags"])


def test_a_run_of_0_2_0_goes_back_and_forth_between_its_versions(stored, capsys):
    workdir, command = stored / "run", command_of(stored, "run")
    for number in (1, 2):
        assert versions.main([f"--workdir={workdir}", f"--restore={number}"]) == 0
        assert capsys.readouterr().out.splitlines()[number].endswith("in use")
        assert (run.main(command), ran(capsys)) == (0, [])
        assert_answers(stored, workdir, number, capsys)
    assert list(versions.versions.of(RunFolder(workdir))) == [1, 2]


def test_commands_that_only_read_leave_an_old_run_as_it_is(stored, capsys):
    workdir, before = stored / "run", contents(stored / "run")
    assert_answers(stored, workdir, 2, capsys)
    assert_answers(stored, workdir / "versions/1", 1, capsys)
    assert versions.main([f"--workdir={workdir}"]) == 0
    assert capsys.readouterr().out.splitlines()[2].endswith("in use")
    assert run.main([*command_of(stored, "run"), "--dry_run"]) == 0
    assert capsys.readouterr().out.count("unchanged") == len(stages.NAMES)
    assert label.main([f"--workdir={workdir}", "--count=2", f"--output={stored / 'picks.csv'}"]) == 0
    for name, release in (("run", "0.2.0"), ("finished", "0.1.0")):
        assert reproduce.main([f"--workdir={stored / name}"]) == 2
        assert f"install AdaptNAS {release}" in capsys.readouterr().err
    assert run.main([f"--workdir={workdir}", "--stage=export", "--seed=-1"]) == 2
    assert contents(workdir) == before


@pytest.mark.slow
@pytest.mark.parametrize("name", ["finished", "run"])
def test_an_old_run_is_updated_and_goes_back(stored, capsys, name):
    workdir, command = stored / name, command_of(stored, name)
    first, number = file_digest(workdir / "export/model.onnx"), 1 + (name == "run")
    data = Dataset(workdir / "ingest")
    splits = np.load(workdir / "ingest/target/splits.npy")
    if name == "run":
        (stored / "more.csv").write_text("path,label,purpose\nred-5.png,red,\n")
        change = f"--target_labels_from={stored / 'more.csv'}"
    else:
        with np.load(stored / "data/target.npz") as arrays:
            np.savez(stored / "data/target.npz", **{key: values[1:] for key, values in arrays.items()})
        change = "--update"
    steps = data.preprocessing
    assert run.main([*command, change, "--accept_worse"]) == 0
    assert not {"search", "derive", "tune"} & set(ran(capsys))
    data = Dataset(workdir / "ingest")
    assert (data.preprocessing, data.summary.target.new) == (steps, 0)
    assert np.array_equal(np.load(workdir / "ingest/target/splits.npy"), splits[data.origins("target")])
    assert versions.main([f"--workdir={workdir}", f"--restore={number}"]) == 0
    assert file_digest(workdir / "export/model.onnx") == first


def test_a_released_export_is_scored_and_cannot_tell_drift(stored, capsys):
    write_domains(stored / "data")
    assert (
        evaluate.main([f"--model={stored / 'finished/export'}", "--json", str(stored / "data/target.npz")])
        == 0
    )
    found = json.loads(capsys.readouterr().out)
    assert (found["accuracy"] > 0.9, found["count"], found["drift"]) == (True, 150, None)


def test_a_stage_that_an_old_release_left_unfinished_starts_again(stored, capsys):
    workdir = stored / "interrupted"
    assert run.main([f"--workdir={workdir}", "--stage=retrain,evaluate"]) == 0
    assert "retrain: running" in capsys.readouterr().err
    assert read_json(workdir / "evaluate/metrics.json")["target"]["accuracy"] > 0.9


def test_cleared_logs_void_nothing(stored):
    shutil.rmtree(stored / "finished/retrain/tensorboard")
    (stored / "finished/search/curves.jsonl").unlink()
    migrate.upgrade(RunFolder(stored / "finished"))
    assert stale(stored / "finished") == ["evaluate", "export", "report"]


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


def test_an_altered_ingest_is_not_taken_for_what_the_model_was_made_from(stored):
    folder = RunFolder(stored / "finished")
    before, summary = folder.in_place("retrain").manifest.recipe, folder.path / "ingest/summary.json"
    write_json(summary, read_json(summary) | {"classes": ["other", "names"]})
    migrate.upgrade(folder)
    assert folder.in_place("retrain").manifest.recipe.inputs["ingest"] == before.inputs["ingest"]
    assert folder.in_place("ingest").damage() == ["ingest/summary.json was altered"]


def test_the_migration_spares_other_links_to_the_files(stored):
    before = contents(shutil.copytree(stored / "run", stored / "backup", copy_function=os.link))
    migrate.upgrade(RunFolder(stored / "run"))
    assert contents(stored / "backup") == before


def test_an_altered_file_is_not_rewritten_into_an_intact_one(stored):
    write_json(stored / "finished/tune/choice.json", {"retrain_cells": 9, "retrain_channels": 4})
    migrate.upgrade(RunFolder(stored / "finished"))
    assert stale(stored / "finished")[0] == "tune"


def test_a_kill_at_any_rename_loses_nothing(stored, monkeypatch):
    whole, rename = shutil.copytree(stored / "run", stored / "whole"), os.rename
    monkeypatch.setattr(os, "fsync", lambda file: None)
    migrate.upgrade(RunFolder(whole))
    for fatal in itertools.count(0, 3):
        workdir, renames = shutil.copytree(stored / "run", stored / f"killed-{fatal}"), itertools.count()

        def dying(*paths, renames=renames, fatal=fatal):
            if next(renames) == fatal:
                raise KeyboardInterrupt
            rename(*paths)

        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            patch.setattr(os, "rename", dying)
            migrate.upgrade(RunFolder(workdir))
            break
        migrate.upgrade(RunFolder(workdir))
        assert contents(workdir) | {"run.json": ""} == contents(whole) | {"run.json": ""}
        assert RunFolder(workdir).saved() == RunFolder(whole).saved()
    assert fatal > 2 * len(stages.NAMES)


def test_a_run_in_use_is_not_migrated(stored, capsys):
    before = contents(stored / "finished")
    with locked(stored / "finished"):
        assert run.main([f"--workdir={stored / 'finished'}", "--stage=tune"]) == 2
    assert "Another run is using" in capsys.readouterr().err
    assert contents(stored / "finished") == before


def test_a_run_can_be_given_its_own_cell_with_new_data(stored):
    workdir, data = stored / "finished", write_domains(stored / "data")
    cell = read_json(workdir / "derive/genotype.json")
    flags = [*data, f"--genotype={workdir}/derive/genotype.json", "--ingest_seed=1"]
    assert run.main([f"--workdir={workdir}", "--stage=ingest", *flags]) == 0
    assert run.main([f"--workdir={workdir}", "--stage=derive"]) == 0
    assert read_json(workdir / "derive/genotype.json") == cell


@pytest.fixture
def format_2(tmp_path):
    shutil.unpack_archive(FIXTURES / "run_0.3.0.tar.xz", tmp_path)
    for path in (tmp_path / "run").rglob("run.json"):
        path.write_text(path.read_text().replace("/tmp/colors", str(tmp_path)))
    hub.record(hub.fetch("pretrained", str(tmp_path / "a")))  # the machine that made it has kept its network
    return tmp_path


def test_a_run_of_0_3_0_repeats_without_work_and_its_guess_is_no_estimate(format_2, capsys):
    workdir = format_2 / "run"
    assert (run.main(command_of(format_2, "run")), ran(capsys)) == (0, [])
    assert read_json(workdir / "evaluate/verdict.json")["estimate"]
    assert adaptnas.Run(workdir).verdict["estimate"] is None
    for number in (1, 2):
        assert versions.main([f"--workdir={workdir}", f"--restore={number}"]) == 0
        assert_answers(format_2, workdir, number, capsys)
    for report in list(workdir.rglob("index.html")):
        report.unlink()
    assert (run.main([f"--workdir={workdir}", "--stage=report"]), ran(capsys)) == (0, ["report"])


@pytest.mark.slow
def test_a_run_of_0_3_0_takes_labels_and_then_scores_its_none_of_these(format_2, capsys):
    workdir, table = f"--workdir={format_2 / 'run'}", format_2 / "more.csv"
    assert label.main([workdir, f"--output={table}", "--count=3"]) == 0
    assert "of 7 test images" in capsys.readouterr().out
    assert run.main([workdir, f"--target_labels_from={fill_in(table)}"]) == 0
    assert read_json(format_2 / "run/evaluate/verdict.json")["labels"] == 8


def test_flags_that_0_3_0_did_not_record_void_nothing_until_they_change(format_2):
    workdir = format_2 / "run"
    assert versions.main([f"--workdir={workdir}", "--restore=1"]) == 0
    choice = str(workdir / "versions/1/tune/choice.json")
    request = resolve({"workdir": str(workdir), "stage": "tune", "tune_size_from": choice})
    assert not isinstance(Planner(request, workdir / ".cache").plan()["tune"], Result)
    assert stale(workdir) == []


def test_an_export_that_is_edited_after_the_migration_comes_back(stored, capsys):
    migrate.upgrade(RunFolder(workdir := stored / "run"))
    (workdir / "export/model.onnx").write_text("another model")
    assert versions.main([f"--workdir={workdir}", "--restore=2"]) == 0
    assert_answers(stored, workdir, 2, capsys)
