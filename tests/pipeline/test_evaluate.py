import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from components import evaluate as evaluate_stage
from components import export as export_stage
from components import ingest
from components.quality.metrics import wilson_interval
from pipeline import evaluate
from tests.components import release
from tests.components.release import COLORS
from tests.pipeline.real import ROOT


def write_images(folder, count, seed, labeled=True, light=1.0):
    rng = np.random.default_rng(seed)
    for index in range(count):
        pixels = rng.uniform(0, 100, (16, 16, 3)) + rng.uniform(40, 150) * np.eye(3)[index % 3]
        path = Path(folder, COLORS[index % 3] if labeled else "", f"{index:03}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((light * pixels).astype(np.uint8)).save(path)
    return str(folder)


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    root = tmp_path_factory.mktemp("evaluate")
    run = release.make_run(root / "run")
    shutil.rmtree(run / "ingest")
    data = {
        "source": write_images(root / "source", 60, 0),
        "target": write_images(root / "target", 300, 1, False),
    }
    release.run_stage(ingest.STAGE, run, **data, pretrained="none", image_size=release.SIZE)
    release.run_stage(evaluate_stage.STAGE, run)
    return shutil.move(release.run_stage(export_stage.STAGE, run, export_int8=True), root / "alone")


@pytest.fixture
def command(export, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(*arguments, model=export, status=0):
        assert evaluate.main([f"--model={model}", *arguments]) == status
        out, err = capsys.readouterr()
        return json.loads(out) if "--json" in arguments else out or err

    return command


def test_labeled_folders_are_scored_by_name(command):
    write_images("data", 60, 2)
    Path("data/red/000.png").rename("data/blue/000.png")
    Path("data/green").rename("data/GREEN")
    Path("data/red/broken.png").write_text("no image")
    found = command("--json", "data")
    assert (found["accuracy"], found["count"], found["drift"]) == (59 / 60, 60, False)
    assert found["interval"] == list(wilson_interval(59, 60))
    assert found["confusion"]["blue"] == {"blue": 20, "red": 1}
    assert found["mistakes"][0]["path"].endswith("blue/000.png") and len(found["skipped"]) == 1
    text = command("data")
    assert "98.3% (95% interval 91.1% to 99.7%) of 60" in text and "blue taken for red: 1" in text


@pytest.mark.parametrize("model", ["", "model.int8.onnx"])
@pytest.mark.parametrize(("light", "drift"), [(1, False), (0.4, True)])
def test_drift_needs_no_labels(command, export, light, drift, model):
    found = command("--json", write_images("data", 200, 2, False, light), model=export / model)
    assert (found["accuracy"], found["interval"], found["count"], found["drift"]) == (None, None, 0, drift)
    assert ("The images are darker." in found["drift_reasons"]) == drift


def test_without_statistics_or_enough_images_it_cannot_tell(command, export):
    assert command("--json", write_images("few", 3, 2))["drift"] is None
    lone = shutil.copy(export / "model.onnx", "model.onnx")
    assert "cannot tell" in command(write_images("data", 30, 2), model=lone)


def test_a_manifest_with_some_labels_and_a_foreign_class(command):
    write_images("data", 30, 2, labeled=False)
    labels = [*COLORS * 3, "pink", *[""] * 20]
    Path("m.csv").write_text("path,label\n" + "".join(f"data/{i:03}.png,{x}\n" for i, x in enumerate(labels)))
    found = command("--json", "m.csv")
    assert (found["images"], found["count"], found["accuracy"]) == (30, 10, 0.9)
    assert found["interval"][0] < 0.9 < found["interval"][1] and "'pink'" in found["warnings"][0]


def test_splits_are_scored_together_with_a_warning_or_alone(command):
    write_images("data/train", 9, 2), write_images("data/test", 6, 3)
    assert "--split=test" in command("--json", "data")["warnings"][0]
    assert command("--json", "--split=test", "data")["count"] == 6


def test_the_page_shows_the_unusual_images_and_names_stay_text(command):
    write_images("data", 30, 2)
    Image.new("RGB", (16, 16), "white").save("data/red/<script>.png")
    assert command("--json", "--page=page.html", "data")["unusual"][0]["path"].endswith("<script>.png")
    page = Path("page.html").read_text("utf-8")
    assert re.search(r">(red|green|blue)/\d+\.png</span>", page)
    assert "<script" not in page and page.index("&lt;script&gt;.png") < page.index("What it answers")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "Give a model and one data set"),
        (("missing",), "missing: there is no such file"),
        (("empty",), "no readable image"),
        (("--split=test", "data"), "in a test split"),
        (("--page=no/page.html", "data"), "--page must"),
        (("--manifest_encoding=x", "data"), "must be an encoding"),
    ],
)
def test_bad_input_gets_one_message(command, arguments, message):
    write_images("data", 3, 2), Path("empty").mkdir()
    assert message in command(*arguments, status=2)


def test_damaged_statistics_are_named(command, export):
    shutil.copytree(export, "copy")
    Path("copy/statistics.npz").write_bytes(b"PK\3\4 cut short")
    assert "statistics.npz is damaged" in command(write_images("data", 6, 2), model="copy", status=2)


def test_it_runs_without_tensorflow(export, tmp_path):
    script = (
        "import sys; sys.modules.update(tensorflow=None, keras=None); from pipeline import cli; cli.main()"
    )
    arguments = [
        "evaluate",
        f"--model={export}",
        "--json",
        f"--page={tmp_path}/p.html",
        write_images(tmp_path, 9, 2),
    ]
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], cwd=ROOT, stdout=subprocess.PIPE, check=True
    )
    assert json.loads(done.stdout)["accuracy"] == 1
