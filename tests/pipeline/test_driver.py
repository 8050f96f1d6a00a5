import itertools
import os
import shutil
from pathlib import Path

import pytest

from components.core.files import file_digest, read_json, write_json
from pipeline import run
from pipeline.engine import child, stages
from pipeline.engine.folder import RunFolder
from pipeline.engine.manifest import Manifest

ALL = [name for name in stages.NAMES if name != "teach"]


def test_a_run_leaves_manifests_and_a_summary_and_is_then_skipped(bench):
    first = bench.all()
    assert (first.status, first.ran) == (0, ALL)
    accuracy = read_json(bench.folder / "evaluate/metrics.json")["target"]["accuracy"]
    for text in (
        f"{accuracy:.1%} (95% interval 25.0% to 99.5%",
        "a network",
        "model.onnx (5 kB)",
        "It barely moved.",
    ):
        assert text in first.out
    manifest = read_json(bench.folder / "derive/manifest.json")
    assert manifest["format"] == 3
    assert manifest["checksums"]["genotype.json"] == file_digest(bench.folder / "derive/genotype.json")
    assert "tensorflow" in manifest["environment"]["versions"]
    before, second = bench.snapshot(), bench.all()
    assert (second.ran, second.out, bench.snapshot()) == ([], first.out, before)


def test_accuracy_without_labels_is_unknown(bench):
    Path("unlabeled").write_text("images")
    assert "Target accuracy  unknown" in bench.all("--target=unlabeled").out


def test_threads_and_touched_files_rerun_nothing(bench):
    bench.all()
    Path("a").touch()
    assert bench.all("--threads=7").ran == []


def test_a_changed_option_reruns_what_depends_on_it_and_says_why(bench):
    bench.all()
    outcome = bench.all("--retrain_learning_rate=0.2")
    assert outcome.ran == ALL[3:]
    assert "retrain: running, because --retrain_learning_rate was 0.1, now 0.2" in outcome.err
    assert (
        "evaluate: running, because --retrain_learning_rate was 0.1, now 0.2; retrain changed" in outcome.err
    )


def test_changed_data_reruns_ingest(bench):
    bench.all()
    Path("b").write_text("more target images")
    outcome = bench.all()
    assert outcome.ran == [name for name in ALL if name != "derive"]  # the fake search finds the same cell
    assert "because the content of --target changed" in outcome.err


def test_a_new_search_that_finds_the_same_cell_needs_no_retraining(bench):
    bench.all()
    assert bench.all("--search_epochs=9").ran == ["search", "derive", "report"]


def test_replaced_stages_are_kept_and_taken_back(bench):
    bench.all()
    model = (bench.folder / "retrain/model.keras").read_bytes()
    bench.all("--seed=1")
    assert model in [path.read_bytes() for path in bench.folder.glob("store/retrain-*/model.keras")]
    assert bench.all().ran == []
    assert (bench.folder / "retrain/model.keras").read_bytes() == model


@pytest.mark.parametrize("file", ["labels.txt", "manifest.json"])
@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_text("{")])
def test_a_damaged_export_comes_back_from_the_store_and_an_edit_is_kept(bench, file, harm):
    bench.all()
    harm(path := bench.folder / "export" / file)
    edited = path.exists()
    assert bench.all().ran == []
    assert (bench.folder / "export/labels.txt").read_text() == "a\nb\n"
    assert not edited or (bench.folder / "set_aside/export-1" / file).read_text() == "{"


def test_a_damaged_stage_is_made_again(bench):
    bench.all()
    (bench.folder / "evaluate/predictions/target_test.npy").write_text("other")
    outcome = bench.all()
    assert outcome.ran == ["evaluate"]
    assert "evaluate/predictions/target_test.npy was altered" in outcome.err


def test_a_given_cell_leaves_the_search_out(bench):
    bench.all()
    assert bench.all("--genotype=random").ran == ALL[2:]
    assert not (bench.folder / "search").exists()
    assert "search" not in read_json(bench.folder / "report/manifest.json")["recipe"]["inputs"]


def test_stages_run_one_at_a_time(bench):
    assert bench.named("ingest", *bench.data).ran == ["ingest"]
    early = bench.named("retrain")
    assert early.status == 2
    assert "search is missing" in early.err
    assert "--stage=search,derive,tune,retrain" in early.err
    assert [bench.named(name).ran for name in ALL[1:]] == [[name] for name in ALL[1:]]
    assert bench.all().ran == []


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("export", "tune is stale: --retrain_learning_rate was 0.1, now 0.3"),
        ("tune,retrain,export", "evaluate is stale"),
    ],
)
def test_a_stale_earlier_stage_is_named(bench, names, message):
    bench.all()
    outcome = bench.named(names, "--retrain_learning_rate=0.3")
    assert (outcome.status, outcome.ran) == (2, [])
    assert message in outcome.err


def test_the_summary_shows_nothing_from_stale_stages(bench):
    bench.all()
    in_place = bench.named("derive", "--retrain_learning_rate=0.3").out
    assert "Stale         tune, retrain, evaluate, export, report" in in_place
    displaced = bench.named("tune,retrain").out
    assert "--stage=evaluate,export,report" in displaced
    assert "older than the run's retrain stage" in displaced
    for text in (in_place, displaced):
        assert "Target accuracy" not in text
        assert "model.onnx" not in text


def test_named_stages_work_on_a_moved_run_whose_data_is_gone(bench):
    bench.all()
    bench.folder = bench.folder.rename("moved")
    Path("a").unlink()
    assert bench.named("export", "--export_int8").ran == ["export"]
    assert bench.named("export", "--source=elsewhere").status == 2
    assert bench.named("ingest").status == 2


def test_named_stages_notice_changed_data(bench):
    bench.all()
    Path("a").write_text("other images")
    assert "ingest is stale: the content of --source changed" in bench.named("export").err


def test_moved_data_is_the_same_domain_and_other_data_is_refused(bench):
    bench.all()
    Path("a").rename("c")
    moved = bench.call(run.main, "--source=c", "--target=b", f"--workdir={bench.folder}")
    assert (moved.status, moved.ran) == (0, [])
    Path("d").write_text("other images")
    other = bench.call(run.main, "--source=d", "--target=b", f"--workdir={bench.folder}")
    assert (other.status, other.ran) == (2, [])
    assert f"python -m pipeline.run --stage=all --preset=quick --source={Path('c').resolve()}" in other.err


def test_a_refusal_after_ingest_changes_nothing_and_trains_nothing(bench):
    bench.all()
    before = bench.snapshot()
    for flag in ("--target_labels=none --search_method=target", "--image_size=9 --min_recall=c:0.9"):
        outcome = bench.all(*flag.split())
        assert (outcome.status, outcome.ran) == (2, ["ingest"])
    assert bench.snapshot() == before
    assert bench.all().ran == []


def test_a_failed_gate_exits_3_and_keeps_the_earlier_export(bench):
    bench.all()
    before = Manifest.read(bench.folder / "export")
    outcome = bench.named("evaluate,export", "--min_accuracy=1")
    assert (outcome.status, outcome.out) == (3, "")
    assert Manifest.read(bench.folder / "export") == before


@pytest.mark.parametrize(
    ("fault", "message"), [("full", "disk is full"), ("SIGINT", "Interrupted"), ("SIGTERM", "Interrupted")]
)
def test_a_stopped_run_says_that_it_resumes_and_does(bench, monkeypatch, fault, message):
    monkeypatch.setenv("FAKE_FAULT", f"retrain:{fault}")
    outcome = bench.all()
    assert outcome.status == 1
    assert message in outcome.err.splitlines()[-1]
    assert "the same command resumes" in outcome.err.splitlines()[-1]
    monkeypatch.delenv("FAKE_FAULT")
    resumed = bench.all("--threads=77")
    assert resumed.ran == ["retrain-resumed", "evaluate", "export", "report"]
    assert "now 77" in resumed.err


def test_a_bug_keeps_its_traceback(bench, monkeypatch):
    monkeypatch.setenv("FAKE_FAULT", "derive:bug")
    with pytest.raises(ZeroDivisionError):
        bench.all()


def test_an_attempt_with_other_options_is_kept_but_not_resumed(bench, monkeypatch):
    monkeypatch.setenv("FAKE_FAULT", "search:SIGINT")
    bench.all()
    monkeypatch.delenv("FAKE_FAULT")
    assert bench.all("--seed=1").ran[0] == "search"
    assert bench.all().ran[0] == "search-resumed"


class Killed(BaseException):
    pass


def test_a_kill_before_any_rename_loses_nothing(bench, monkeypatch):
    """Stops a run that replaces an earlier one before each change to the folder, in turn."""
    bench.all()
    shutil.copytree(bench.folder, "earlier")
    earlier = {Manifest.read(bench.folder / name).name for name in ALL}
    bench.all("--seed=1")
    expected = read_json(bench.folder / "evaluate/metrics.json")
    monkeypatch.setattr(os, "fsync", lambda file: None)

    for moment in itertools.count():
        shutil.rmtree(bench.folder)
        shutil.copytree("earlier", bench.folder)
        with monkeypatch.context() as patch:
            count = itertools.count()

            def dying(real, count=count, moment=moment):
                def call(*paths):
                    if next(count) >= moment:
                        raise Killed
                    real(*paths)

                return call

            patch.setattr(os, "rename", dying(os.rename))
            patch.setattr(os, "replace", dying(os.replace))
            try:
                bench.all("--seed=1")
                break
            except Killed:
                pass
        folder = RunFolder(bench.folder)
        for name in (name for name in ALL if folder.in_place(name) and not folder.outdated(name)):
            inputs = folder.in_place(name).manifest.recipe.inputs
            assert inputs == {each: folder.in_place(each).read_by(name) for each in inputs}
        assert bench.all("--seed=1").status == 0
        assert read_json(bench.folder / "evaluate/metrics.json") == expected
        assert earlier <= {Manifest.read(path.parent).name for path in bench.folder.rglob("manifest.json")}
    assert moment > 40


def test_a_second_run_is_kept_out_until_the_first_is_killed(bench):
    values = {"source": "a", "target": "b"}
    with child.start(values, variables={"FAKE_FAULT": "search:hang"}) as first:
        bench.wait_for("search")
        second = bench.all()
        first.kill()
    assert (second.status, second.ran) == (2, [])
    assert "Another run is using" in second.err
    assert bench.all().ran == ["search-resumed", *ALL[2:]]


def test_a_child_run_ends_when_its_parent_lets_go(bench):
    with child.start({"source": "a", "target": "b"}, variables={"FAKE_FAULT": "search:hang"}) as process:
        bench.wait_for("search")
    assert (process.returncode, bench.log()) == (1, ["ingest", "search"])


@pytest.mark.parametrize("file", ["run.json", "retrain/manifest.json"])
def test_a_newer_format_is_refused(bench, file):
    bench.all()
    write_json(bench.folder / file, {"format": 4})
    before, outcome = bench.snapshot(), bench.all()
    assert outcome.status == 2
    assert "format version 4" in outcome.err
    assert bench.snapshot() == before


def test_a_folder_with_other_files_under_a_stage_name_is_refused(bench):
    Path("project/export").mkdir(parents=True)
    Path("project/export/notes.txt").touch()
    assert "export/ is in the way" in bench.all("--workdir=project").err


def test_a_dry_run_prints_the_plan_and_leaves_nothing(bench):
    outcome = bench.all("--dry_run")
    assert (outcome.status, outcome.ran) == (0, ["ingest"])
    rows = {line.split()[0]: line.split()[1:] for line in outcome.out.splitlines()}
    assert (rows["search"][0], rows["total"][2]) == ("run", "rough:")
    assert sorted(path.name for path in Path().iterdir()) == ["a", "b", "log"]


def test_a_dry_run_uses_current_stages_and_runs_the_checks(bench):
    bench.all()
    before = bench.snapshot()
    outcome = bench.call(run.main, *bench.data, "--dry_run", "--retrain_learning_rate=0.2")
    rows = {line.split()[0]: line for line in outcome.out.splitlines()}
    assert outcome.ran == []
    assert "skip" in rows["search"]
    assert "--retrain_learning_rate was 0.1, now 0.2" in rows["tune"]
    assert bench.all("--dry_run", "--image_size=1").status == 2
    assert bench.snapshot() == before


def test_a_dry_run_keeps_to_a_time_limit_or_refuses_it(bench):
    rows = {x.split()[0]: x.split()[1:] for x in bench.all("--dry_run", "--max_minutes=2").out.splitlines()}
    assert rows["total"][:2] == ["2.0", "min"]
    assert "the least that would do" in bench.all("--dry_run", "--max_minutes=0.1").err
