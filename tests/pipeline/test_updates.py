"""A run's later life: labels, new images, a bad round, and going back."""

import os
import shutil
import signal

import numpy as np
import pytest

import adaptnas
from components.core.files import file_digest, read_json
from components.data.store import Dataset, stored_pixels
from components.ingest import stage as ingest_stage
from pipeline import label, run, versions
from tests.pipeline.real import (
    KILLED_IN_A_SAVE,
    ROOT,
    FlatRun,
    differences,
    fill_in,
    finish,
    read_table,
    start,
    write_domains,
)
from tests.pipeline.test_stored_run import ARCHIVE

pytestmark = pytest.mark.slow


def picked(workdir, name, *flags):
    file = workdir.parent / name
    assert label.main([f"--workdir={workdir}", f"--output={file}", *flags]) == 0
    return file


def model_of(workdir):
    return file_digest(workdir / "export/model.onnx")


@pytest.fixture(scope="module")
def updated(flat_run, tmp_path_factory):
    workdir = flat_run.copy(tmp_path_factory.mktemp("updated"))
    table = fill_in(picked(workdir, "picks.csv", "--count=10", "--test_count=10"))
    return workdir, table, finish(start(f"--workdir={workdir}", f"--target_labels_from={table}"))


def test_labels_continue_the_model_and_show_before_and_after(flat_run, updated):
    workdir, _, output = updated
    trained, metrics = (
        read_json(workdir / "retrain/summary.json"),
        read_json(workdir / "evaluate/metrics.json"),
    )
    assert (trained["steps"], trained["labels"]["target"]) == (18, 10)
    assert (metrics["target"]["count"], metrics["target"]["accuracy"] >= 0.9) == (10, True)
    assert not differences(flat_run.workdir, workdir, ("derive", "tune"))
    assert "No worse than version 1; " in output and "--restore=1" in output
    assert "Accuracy on the test labels: " in output
    assert "Before and after" in (workdir / "report/index.html").read_text()
    assert model_of(workdir / "versions/1") == model_of(flat_run.workdir) != model_of(workdir)


def test_no_command_that_is_repeated_trains_again(flat_run, updated, capsys):
    workdir, table, _ = updated
    whole = [*FlatRun.FLAGS, f"--source={flat_run.source}", f"--target={flat_run.target}"]
    for flags in ([f"--target_labels_from={table}"], ["--update"], whole):
        assert run.main([f"--workdir={workdir}", *flags]) == 0
        assert ": running" not in capsys.readouterr().err


def test_a_refused_update_changes_nothing(updated, tmp_path, capsys):
    workdir, table, _ = updated
    saved, wrong = (
        (workdir / "run.json").read_text(),
        fill_in(shutil.copy(table, tmp_path / "a.csv"), lambda _: "dwon"),
    )
    assert run.main([f"--workdir={workdir}", f"--target_labels_from={wrong}"]) == 2
    assert "The nearest is 'down'" in capsys.readouterr().err
    assert run.main([f"--workdir={workdir}", "--update", "--retrain_channels=16"]) == 2
    assert "--retrain_channels was 8, now 16" in capsys.readouterr().err
    assert (workdir / "run.json").read_text() == saved


def test_a_killed_update_resumes_to_the_same_bits(flat_run, updated, tmp_path):
    workdir = flat_run.copy(tmp_path)
    flags = [f"--workdir={workdir}", f"--target_labels_from={updated[1]}"]
    finish(start(*flags, "--checkpoint_seconds=0", code=KILLED_IN_A_SAVE, FATAL_SAVE="9"), -signal.SIGKILL)
    assert model_of(workdir) == model_of(flat_run.workdir)
    assert "resuming after step 8" in finish(start(*flags))
    assert not differences(updated[0], workdir)


def test_new_images_make_a_chain_that_reproduces(flat_run, updated, tmp_path):
    workdir = shutil.copytree(updated[0], tmp_path / "run")
    target = shutil.copytree(flat_run.target, tmp_path / "target")
    FlatRun.write(target / "week2", 40, seed=2)
    assert "No worse than version 2" in finish(
        start(f"--workdir={workdir}", f"--target={target}", "--update")
    )
    summary = read_json(workdir / "ingest/summary.json")["target"]
    assert (summary["new"], summary["given"]) == (40, 20)
    assert np.bincount(Dataset(workdir / "ingest").arrivals("target")).tolist() == [150, 40]
    output = finish(start(f"--workdir={workdir}", module="pipeline.reproduce"))
    assert "So is version 2. So is version 1." in output


def test_a_worse_model_is_held_back_until_one_insists_and_can_be_undone(flat_run, tmp_path, capsys):
    workdir = flat_run.copy(tmp_path)
    table = picked(workdir, "picks.csv", "--count=100", "--test_count=20")
    tested = {row["path"] for row in read_table(table) if row["purpose"] == "test"}
    fill_in(table, lambda path: "down" if ("across-" in path) != (path in tested) else "across")
    flags = [
        f"--workdir={workdir}",
        f"--target_labels_from={table}",
        "--retrain_on=target",
        "--update_share=1",
    ]
    output = finish(start(*flags), 3)
    assert "Export blocked. Worse than version 1" in output
    assert model_of(workdir) == model_of(flat_run.workdir)
    assert "retrain: unchanged" in finish(start(*flags, "--accept_worse"))
    assert model_of(workdir) != model_of(flat_run.workdir)

    capsys.readouterr()
    assert versions.main([f"--workdir={workdir}", "--restore=1"]) == 0
    assert ["in use" in line for line in capsys.readouterr().out.splitlines()] == [False, True, False]
    assert not differences(flat_run.workdir, workdir)
    assert run.main([f"--workdir={workdir}", "--stage=retrain,evaluate,export,report"]) == 0
    assert ": running" not in capsys.readouterr().err


def swapped(path):
    return "down" if "across-" in path else "across"


def test_labels_may_go_against_the_model_but_not_against_earlier_ones(flat_run, tmp_path, capsys):
    def update(table):
        return run.main([f"--workdir={workdir}", f"--target_labels_from={table}"])

    workdir = flat_run.copy(tmp_path)
    first = fill_in(picked(workdir, "first.csv", "--count=30"), swapped)
    assert update(first) == 0
    kept = model_of(workdir)
    for table in (fill_in(picked(workdir, "second.csv", "--count=30")), fill_in(first)):
        capsys.readouterr()
        assert update(table) == 3 and model_of(workdir) == kept
        said = capsys.readouterr().err
        assert "labeled 'across', but 'down'" in said and f"remove {workdir / 'labels'}" in said


def test_from_scratch_a_few_labels_carry_to_the_unlabeled_images(flat_run, tmp_path):
    workdir = flat_run.copy(tmp_path)
    table = fill_in(picked(workdir, "picks.csv", "--count=10", "--test_count=20"), swapped)
    flags = [f"--workdir={workdir}", f"--target_labels_from={table}", "--update_share=1"]
    assert run.main(flags) == 0
    assert read_json(workdir / "retrain/summary.json")["adaptation"] == "distillation"
    assert read_json(workdir / "evaluate/metrics.json")["target"]["accuracy"] > 0.8


def test_labels_that_leave_nothing_to_learn_are_refused(flat_run, tmp_path, capsys):
    workdir = flat_run.copy(tmp_path)
    table = fill_in(picked(workdir, "picks.csv", "--count=200"), lambda _: "none of these")
    assert run.main([f"--workdir={workdir}", f"--target_labels_from={table}"]) == 2
    assert "leave no image" in capsys.readouterr().err


def test_the_readmes_way_ends_in_an_update_that_edits_and_freeing_do_not_harm(flat_run, tmp_path, capsys):
    workdir, first = flat_run.copy(tmp_path), model_of(flat_run.workdir)

    table = fill_in(picked(workdir, "first.csv", "--count=20", "--test_count=100"))
    (workdir / "export/model.onnx").write_text("another model")
    assert run.main([f"--workdir={workdir}", f"--target_labels_from={table}"]) == 0
    assert "No worse than version 1" in capsys.readouterr().out
    assert versions.main([f"--workdir={workdir}", "--restore=1"]) == 0
    assert model_of(workdir) == first

    table = fill_in(picked(workdir, "second.csv", "--count=5"))
    with (workdir / "export/MODEL_CARD.md").open("a") as card:
        card.write("Approved.")
    assert run.main([f"--workdir={workdir}", f"--target_labels_from={table}"]) == 0
    assert "0 images; 55 labels" in capsys.readouterr().out
    assert "Approved." not in (workdir / "versions/1/export/MODEL_CARD.md").read_text()

    assert versions.main([f"--workdir={workdir}", "--keep=1"]) == 0
    assert [path.name for path in (workdir / "versions").iterdir()] == ["3"]
    assert len(list(workdir.glob("store/retrain*"))) == 1
    for flags in (["--update"], ["--stage=retrain,evaluate,export,report"]):
        assert run.main([f"--workdir={workdir}", *flags]) == 0
        assert ": running" not in capsys.readouterr().err
    assert run.main([f"--workdir={workdir}", "--stage=export,report", "--min_accuracy="]) == 0
    table = fill_in(picked(workdir, "third.csv", "--count=5"))
    assert run.main([f"--workdir={workdir}", f"--target_labels_from={table}"]) == 0
    assert read_json(workdir / "ingest/summary.json")["target"]["given"] == 60


def test_an_export_names_no_place_and_holds_no_image_of_the_data(updated, flat_run):
    export = updated[0] / "export"
    for file in (each for each in export.rglob("*") if each.is_file()):
        assert not any(
            os.fsencode(x) in file.read_bytes() for x in (updated[0].parent, flat_run.source.parent, ROOT)
        )
    stored = {
        image.tobytes() for domain in ("source", "target") for image in stored_pixels(updated[0], domain)
    }
    assert not stored & {image.tobytes() for image in np.load(export / "reference.npz")["images"]}


def test_a_run_of_the_first_release_takes_labels(tmp_path):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    workdir, table = tmp_path / "finished", tmp_path / "picks.csv"
    table.write_text("path,label,purpose\ntarget.npz:x_train[0],0,test\n")
    flags = [f"--workdir={workdir}", *write_domains(tmp_path / "data"), f"--target_labels_from={table}"]
    assert "No worse than version 1" in finish(start(*flags))
    assert read_json(workdir / "ingest/summary.json")["target"]["new"] == 0


def test_a_limited_run_reproduces_and_too_short_a_limit_is_refused(flat_run, tmp_path):
    flags = [
        *FlatRun.FLAGS,
        f"--source={flat_run.source}",
        f"--target={flat_run.target}",
        f"--workdir={tmp_path}",
    ]
    assert "Expected time: roughly" in flat_run.output
    assert "the least that would do is --max_minutes=" in finish(start(*flags, "--max_minutes=0.05"), 2)
    finish(start(*flags, "--max_minutes=10", "--genotype="))
    assert list((tmp_path / "retrain/pace").iterdir())
    finish(start(f"--workdir={tmp_path}", module="pipeline.reproduce"))


def test_a_dry_run_plans_an_update_and_changes_nothing(flat_run, tmp_path):
    workdir = flat_run.copy(tmp_path)
    table = fill_in(picked(workdir, "picks.csv", "--count=10"))
    before = {path: file_digest(path) for path in workdir.rglob("*") if path.is_file()}
    output = finish(start(f"--workdir={workdir}", f"--target_labels_from={table}", "--dry_run"))
    rows = {line.split()[0]: line.split()[1] for line in output.splitlines() if len(line.split()) > 1}
    assert "an update of version 1" in output
    assert [rows[name] for name in ("ingest", "tune", "retrain", "export")] == ["run", "skip", "run", "run"]
    assert {path: file_digest(path) for path in workdir.rglob("*") if path.is_file()} == before


def test_a_table_that_grows_during_the_update_is_kept_as_it_was_read(flat_run, tmp_path, monkeypatch):
    workdir, ingest = flat_run.copy(tmp_path), ingest_stage.run
    table = fill_in(picked(workdir, "picks.csv", "--count=10"))

    def growing(context):
        fill_in(picked(workdir, "picks.csv", "--count=2"))
        return ingest(context)

    monkeypatch.setattr(ingest_stage, "run", growing)
    for count in (10, 12):
        assert run.main([f"--workdir={workdir}", f"--target_labels_from={table}"]) == 0
        assert Dataset(workdir / "ingest").summary.target.given == count


def test_new_labels_find_pictures_that_only_a_later_version_holds(flat_run, tmp_path):
    workdir, target = flat_run.copy(tmp_path), shutil.copytree(flat_run.target, tmp_path / "target")
    FlatRun.write(target / "week2", 8, seed=2)
    command = [f"--workdir={workdir}", f"--target={target}", "--update"]
    assert run.main(command) == 0
    adaptnas.Run(workdir).label({file: file.name.partition("-")[0] for file in (target / "week2").iterdir()})
    shutil.rmtree(target / "week2")
    assert versions.main([f"--workdir={workdir}", "--restore=1", "--keep=1"]) == 0
    assert run.main(command) == 0
    assert Dataset(workdir / "ingest").summary.target.given == 8
    assert versions.main([f"--workdir={workdir}", "--keep=1"]) == 0
    assert run.main([*command, "--min_accuracy=0.1"]) == 0
