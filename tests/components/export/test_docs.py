"""Runs the snippets of docs/export.md, on a run whose images came from files."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from components import evaluate, export, ingest
from components.core.files import read_json
from components.data.store import Dataset
from tests.components import release

PAGE = Path(__file__).parents[3] / "docs/export.md"
ONNXRUNTIME, SAVED_MODEL, ANY_MODEL = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
# Even where the project is installed, importing it then fails.
WITHOUT_US = "import sys; sys.modules.update(dict.fromkeys(['pipeline', 'components', 'models', 'export']))\n"


def make_run(root, fit):
    """Noisy images with a faint color, so that any other way of resizing changes some answers."""
    random, run = np.random.default_rng(0), release.make_run(root / "runs/field")
    for domain in ("source", "target"):
        for index in range(150):
            pixels = random.integers(0, 240, (*random.integers(12, 30, 2), 3), np.uint8)
            pixels[..., index % 3] += 4
            folder = root / domain / ("train", "test")[index >= 30] / release.COLORS[index % 3]
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / f"{index}.png")
    shutil.rmtree(run / "ingest")
    data = {domain: str(root / domain) for domain in ("source", "target")}
    release.run_stage(ingest.STAGE, run, **data, image_size=8, ingest_fit=fit, ingest_crop_fraction=0.8)
    for stage in (evaluate.STAGE, export.STAGE):
        release.run_stage(stage, run)
    Image.new("RGB", (40, 30), "green").save(root / "one.jpg")
    return run


def printed(script, folder, *arguments):
    command = [sys.executable, "-I", "-c", WITHOUT_US + script, *arguments]
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout.split()


@pytest.mark.parametrize("fit", ["stretch", "crop", "pad"])
def test_a_process_without_our_code_reproduces_the_reported_accuracy(fit, tmp_path):
    run = make_run(tmp_path, fit)
    data = Dataset(run / "ingest")
    files = [data.paths("target")[row] for row in data.subset("target", "test").rows]
    script = ONNXRUNTIME + "print(np.mean([classify(f) == Path(f).parent.name for f in sys.argv[1:]]))"
    label, accuracy = printed(script, tmp_path, *files)
    assert label == "green"
    assert 0.4 < float(accuracy) == read_json(run / "evaluate/metrics.json")["target"]["accuracy"] < 0.9


def test_the_saved_model_loads_without_our_code(tmp_path):
    make_run(tmp_path, "stretch")
    assert printed(ONNXRUNTIME + SAVED_MODEL, tmp_path) == ["green", "green"]


def test_exporting_another_classifier(tmp_path, monkeypatch, capsys):
    release.make_export(tmp_path / "runs/field")
    monkeypatch.chdir(tmp_path)
    exec(ANY_MODEL, {})
    assert re.fullmatch(r"Latency\(median_ms=.*\n\(12, 3\)\n", capsys.readouterr().out)
