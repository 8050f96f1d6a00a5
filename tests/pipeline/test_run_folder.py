"""What users do to a finished run, and what it may cost them."""

import dataclasses
import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from components.core.files import read_json
from pipeline import reproduce, versions
from pipeline.engine import manifest, store
from pipeline.engine.folder import RunFolder
from tests.pipeline import fakes
from tests.pipeline.real import ROOT


def model(bench):
    return (bench.folder / "retrain/model.keras").read_bytes()


def with_retrain(monkeypatch, **changes):
    monkeypatch.setitem(fakes.STAGES, "retrain", dataclasses.replace(fakes.STAGES["retrain"], **changes))


def test_a_side_file_in_the_data_trains_nothing(bench):
    bench.all()
    Path("a").write_text("source images\nnotes")
    rows = {line.split()[0]: line.split()[1] for line in bench.all("--dry_run").out.splitlines()}
    assert [name for name, plan in rows.items() if plan == "run"] == ["Dry", "ingest", "report"]
    assert bench.named("ingest").ran == ["ingest"]
    assert bench.all().ran == ["report"]


def test_cleared_logs_stop_nothing(bench):
    bench.all()
    shutil.rmtree(bench.folder / "retrain/tensorboard")
    assert bench.named("export,report", "--export_int8").ran == ["export"]
    assert bench.all("--export_int8").ran == []
    assert bench.call(reproduce.main, f"--workdir={bench.folder}").status == 0


def test_emptied_data_leaves_the_stored_images_in_use(bench):
    bench.all()
    Path("a").write_text("\nnotes")
    outcome = bench.named("export,report", "--export_int8")
    assert (outcome.status, outcome.ran) == (0, ["export"])
    assert "the stored copy is used" in outcome.err


def test_the_last_good_export_stays_marked_until_a_new_one_passes(bench):
    bench.all()
    export, marker = bench.folder / "export", bench.folder / "export/OUTDATED.txt"
    first = read_json(export / "manifest.json")
    Path("b").write_text("more target images")
    assert "older than the data" in bench.named("ingest").out
    assert bench.all("--min_accuracy=1").status == 3
    assert "older than the data" in marker.read_text()
    assert read_json(export / "manifest.json") == first
    assert bench.call(reproduce.main, f"--workdir={bench.folder}").status == 2

    assert "older than" not in bench.all().out
    assert not marker.exists()
    assert read_json(export / "manifest.json") != first
    Path("b").write_text("target images")
    assert bench.all().ran == []
    assert (read_json(export / "manifest.json"), marker.exists()) == (first, False)


def test_a_large_model_is_checked_by_content(bench, monkeypatch):
    monkeypatch.setattr(store, "_LARGE_BYTES", 0)
    bench.all()
    (bench.folder / "retrain/model.keras").write_bytes(bytes(len(model(bench))))
    assert "retrain/model.keras was altered" in bench.named("export").err


def test_a_file_without_permission_gives_one_message(bench, monkeypatch):
    def digest(path):  # root may read anything, so a mode would not do
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))

    bench.all()
    store._digest_once.cache_clear()
    monkeypatch.setattr(store, "file_digest", digest)
    outcome = bench.all()
    assert (outcome.status, outcome.ran, outcome.err.count("\n")) == (2, [], 1)
    assert f"{bench.folder}/store/ingest-" in outcome.err


def test_a_rerun_replays_what_a_clock_decided(bench):
    """The fake choice is the time itself, so a second timing would train again."""
    bench.all("--max_latency_ms=9")
    (tune := RunFolder(bench.folder).in_place("tune").path).joinpath("summary.json").unlink()
    assert bench.all("--max_latency_ms=9").ran == ["tune"]
    (tune / "size.json").write_text("1")
    assert "retrain" in bench.all("--max_latency_ms=9").ran
    assert read_json(bench.folder / "tune/size.json") != 1


def test_a_new_version_serves_new_runs_and_voids_no_old_one(bench, monkeypatch):
    bench.all()
    with_retrain(monkeypatch, version=99)
    outcome = bench.all()
    assert outcome.ran == []
    assert "retrain: unchanged, skipped (made by AdaptNAS " in outcome.err
    refused = bench.call(reproduce.main, f"--workdir={bench.folder}")
    assert (refused.status, refused.ran) == (2, [])
    assert "install AdaptNAS " in refused.err

    bench.all("--workdir=new")
    assert read_json(Path("new/retrain/manifest.json"))["recipe"]["version"] == 99


@pytest.mark.parametrize("change", ["version", "release"])
def test_an_attempt_of_another_version_or_release_starts_again(bench, monkeypatch, change):
    monkeypatch.setenv("FAKE_FAULT", "retrain:SIGINT")
    bench.all()
    monkeypatch.delenv("FAKE_FAULT")
    if change == "version":
        with_retrain(monkeypatch, version=99)
    else:
        monkeypatch.setattr(manifest, "RELEASE", "AdaptNAS 9.0.0")
    assert bench.all().ran[0] == "retrain"


@pytest.mark.parametrize("streams", [">&{pipe}", ">&{pipe} 2>&1", ">&- 2>&-"])
def test_a_run_finishes_when_nobody_reads_its_output(bench, streams):
    reader, pipe = os.pipe()
    os.close(reader)
    command = f'"$0" -m tests.pipeline.fakes --source=a --target=b {streams.format(pipe=pipe)}'
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        ["bash", "-c", command, sys.executable], env=variables, pass_fds=[pipe], capture_output=True
    )
    os.close(pipe)
    assert (done.returncode, b"Error" in done.stderr, bench.log()[-1]) == (0, False, "report")


def test_equal_files_are_stored_once(bench):
    bench.all()
    bench.all("--seed=1")
    copies = [path for path in bench.folder.rglob("model.onnx") if path.parent.parent != bench.folder]
    assert (len(copies), len({path.stat().st_ino for path in copies})) == (4, 1)


def test_freeing_keeps_what_the_versions_point_to_and_nothing_else(bench):
    for seed in range(3):
        bench.all(f"--seed={seed}")
    assert bench.call(versions.main, f"--workdir={bench.folder}", "--restore=1", "--keep=1").status == 0
    assert len(list(bench.folder.glob("store/retrain-*"))) == 2
    assert [bench.all(f"--seed={seed}").ran[:1] for seed in (0, 2, 1)] == [[], [], ["search"]]


def test_edits_and_other_files_in_the_folder_harm_no_version(bench):
    bench.all()
    bench.all("--seed=1")
    for name in ("versions/1/export/labels.txt", "derive/genotype.json", "versions/1.zip"):
        (bench.folder / name).write_text("mine")
    for flag in ("--restore=1", "--restore=2", "--keep=1"):
        assert bench.call(versions.main, f"--workdir={bench.folder}", flag).status == 0
    assert (bench.folder / "export/labels.txt").read_text() == "a\nb\n"
    assert [
        (bench.folder / x).read_text() for x in ("versions/1.zip", "set_aside/derive-1/genotype.json")
    ] == ["mine"] * 2


def test_a_file_that_is_named_like_the_manifest_outlives_its_export(bench):
    bench.all()
    (bench.folder / "export/manifest.jsonl").write_text("mine")
    bench.all("--seed=1")
    assert (bench.folder / "set_aside/export-1/manifest.jsonl").read_text() == "mine"
