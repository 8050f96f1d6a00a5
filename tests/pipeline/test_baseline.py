"""The user's own model, as a table of its answers."""

import json
import shutil

import numpy as np
import pytest

from components import evaluate, export, ingest, report
from components.core.errors import InputError
from components.core.files import read_json
from components.data.store import NO_CLASS, NO_LABEL, Dataset
from components.ingest import baseline
from pipeline import predict, run, versions
from tests.components import release
from tests.pipeline.photographs import write_photographs


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """What ingest makes of a table, by the images' file names."""
    root = tmp_path_factory.mktemp("photographs")
    write_photographs(root, 30, 16)
    data = {"source": str(root / "source"), "target": str(root / "target"), "pretrained": "none"}

    def stored(text, **flags):
        shutil.rmtree(root / "ingest", ignore_errors=True)
        (root / "answers.csv").write_text(text, "utf-8")
        baseline.digest(ingest.IngestOptions(baseline=str(root / "answers.csv")))
        found = Dataset(
            release.run_stage(ingest.STAGE, root, baseline=str(root / "answers.csv"), **data, **flags)
        )
        rows = [[x.rpartition("/")[2] for x in found.paths("target")].index(x) for x in FIRST]
        return found.baseline(found.classes)[rows].tolist(), found.baseline_votes(found.classes, rows), found

    return stored


FIRST = ("blue-0.png", "green-1.png", "red-2.png")


def test_labels_or_probabilities_are_read_and_the_label_holds(stored):
    answers, votes, data = stored("path,label\nold/blue-0.png,Red\ngreen-1.png,\nunknown.png,red\n")
    assert answers == [2, NO_CLASS, NO_LABEL] and votes.sum(1).tolist() == [1, 0, 0]
    assert "--baseline has no answer for 28 of" in " ".join(data.summary.warnings)
    answers, votes, _ = stored("file;p_red;p_blue;p_green\nblue-0.png;0,7;0,2;0,1\nred-2.png;0;0;1\n")
    assert answers == [2, NO_LABEL, 1] and votes[0] == pytest.approx([0.2, 0.1, 0.7])
    assert stored("path,label,probability,p_red,p_blue\nblue-0.png,blue,0.2,0.8,0.2\n")[0][0] == 0
    assert stored("path,p_blue,p_red\nblue-0.png,0.1,0.2\n")[0][0] == 1  # the rest
    assert stored("path,red,green,blue\nblue-0.png,0,0,1\nred-2.png,1,0,0\n")[0] == [0, NO_LABEL, 2]
    assert stored("path,label\nblue-0.png,red\nred-2.png,green\n", target_classes="blue,green")[0][0] == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,label\nblue-0.png,blu\n", "line 2 has the label 'blu'.*nearest is 'blue'"),
        ("path,label\nother.png,blue\n", "'other.png', which is no image of the target"),
        ("path,p_red,p_blue\nblue-0.png,3.1,-2\n", "line 2 has a probability that is no number from 0 to 1"),
        ("path,label\nblue-0.png,red\nblue-0.png,blue\n", "line 3 is a second, other answer"),
        ("path,label,prediction\nblue-0.png,blue,red\n", "'prediction' seems to hold the answers"),
        ("path,p_red,p_other\nblue-0.png,0.1,0.9\n", "'p_other' is of no class"),
        ("path,p_0,p_1\nblue-0.png,0.5,0.5\n", "gives no image a class"),
        ("blue-0.png,red\n", "first row must name the columns"),
    ],
)
def test_a_table_in_doubt_is_refused(stored, text, cause):
    with pytest.raises(InputError, match=f"--baseline=.*{cause}"):
        stored(text)


@pytest.mark.parametrize(
    ("wrong", "level", "said"),
    [
        (0, "do_not_ship", "yours is better"),
        (10, "ship", "that may be chance"),
        (30, "ship", "this model is better"),
    ],
)
@pytest.mark.parametrize("hidden", [False, True])
def test_the_verdict_and_the_report_compare_on_the_same_images(tmp_path, wrong, level, said, hidden):
    test = release.rows("test", 0, 1, 10, hidden) + release.clean("test", 60, hidden)
    root = release.make_run(tmp_path, target=release.clean("train") + test)
    theirs = np.load(root / "ingest/target/scoring_labels.npy")
    theirs[len(theirs) - wrong :], theirs[20:25] = 0, NO_LABEL
    np.save(root / "ingest/target/baseline.npy", theirs)
    for stage in (evaluate, export, report):
        release.run_stage(stage.STAGE, root)
    (paired,) = read_json(root / "evaluate/metrics.json")["baseline"]
    assert (paired["count"], paired["gained"], paired["lost"]) == (185, wrong, 10)
    assert said in (root / "report/index.html").read_text("utf-8")
    verdict = read_json(root / "evaluate/verdict.json")
    assert (verdict["verdict"], said in str(verdict["reasons"])) == (
        ("check", False) if hidden else (level, True)
    )


def test_a_script_gets_one_object_and_a_withheld_file_is_status_3(flat_run, tmp_path, capfd, monkeypatch):
    workdir = flat_run.copy(tmp_path)
    assert predict.main([f"--model={workdir}", "--all_probabilities", str(flat_run.target)]) == 0
    (tmp_path / "answers.csv").write_text(capfd.readouterr().out)
    monkeypatch.setattr("components.export.int8.compare", lambda *_: {"drop": 1, "judged_by": "agreement"})
    flags = [f"--workdir={workdir}", "--update", f"--baseline={tmp_path / 'answers.csv'}", "--export_int8"]
    for _ in range(2):
        assert run.main([*flags, "--json"]) == 3
        out, err = capfd.readouterr()
        found = json.loads(out)
        assert "model.int8.onnx is withheld" in err and list(found["withheld"]) == ["model.int8.onnx"]
    assert (found["verdict"], found["version"], found["still_to_run"]) == ("check", 2, [])
    assert set(found["files"]) == {"model.onnx", "model.json", "saved_model", "index.html"}
    assert "pipeline.label" in found["next"]["command"] and found["source"]["accuracy"] > 0.9
    assert (Dataset(workdir / "ingest").baseline(("across", "down")) != NO_LABEL).all()
    assert run.main([f"--workdir={workdir}", "--stage=export", "--require_verdict=ship", "--json"]) == 3
    assert json.loads(capfd.readouterr().out)["verdict"] == "check"
    assert versions.main([f"--workdir={workdir}"]) == 0
    out = capfd.readouterr().out
    assert f"{found['latency']['median_ms']:.2f}" in out and found["network"] in out
