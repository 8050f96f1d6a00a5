"""Runs the export's own predict.py and the snippets of docs/export.md, on a run of image files."""

import csv
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import ExifTags, Image, ImageOps

from components import evaluate, export, ingest
from components.core.files import read_json, write_json
from components.data.decoding.images import Preprocessing
from components.data.store import Dataset
from components.export import handover
from export import write_onnx
from export.decision import Decision
from export.standalone import Model, Unsupported
from pipeline import predict
from tests.components import release

PAGE = Path(__file__).parents[3] / "docs/export.md"
SAVED_MODEL, ANY_MODEL = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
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
    release.run_stage(
        ingest.STAGE, run, **data, pretrained="none", image_size=8, ingest_fit=fit, ingest_crop_fraction=0.8
    )
    for stage in (evaluate.STAGE, export.STAGE):
        release.run_stage(stage, run)
    pixels = random.integers(0, 240, (20, 20, 3), np.uint8)
    Image.fromarray(pixels + np.uint8([0, 8, 0])).save(root / "one.jpg", quality=100, subsampling=0)
    return run


def printed(script, folder, *arguments):
    command = [sys.executable, "-I", "-c", WITHOUT_US + script, *arguments]
    return subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True
    ).stdout.splitlines()


def standalone(export, *arguments):
    others = "sys.modules.update(dict.fromkeys(['tensorflow', 'keras', 'onnx', 'scipy', 'absl']))\n"
    script = others + "import runpy; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
    return printed(script, export.parent, export / "predict.py", *arguments)


@pytest.mark.parametrize("fit", ["stretch", "crop", "pad"])
def test_a_process_without_our_code_reproduces_the_reported_accuracy(fit, tmp_path):
    run = make_run(tmp_path, fit)
    data = Dataset(run / "ingest")
    files = [data.paths("target")[row] for row in data.subset("target", "test").rows]
    rows = list(csv.reader(standalone(run / "export", *files)))[1:]
    accuracy = np.mean([Path(path).parent.name == label for path, label, _ in rows])
    assert 0.4 < accuracy == read_json(run / "evaluate/metrics.json")["target"]["accuracy"] < 0.9
    assert standalone(run / "export", "--check")[0].startswith("passed: pixels differ by up to 0 levels")


def test_the_script_reads_files_as_predict_does(tmp_path, capsys):
    export = release.make_export(tmp_path, classes=("=1+1", "-1", "a;b"))
    noise, folder = np.random.default_rng(0).integers(0, 256, (30, 20, 4), np.uint8), tmp_path / "odd"
    noise[:10, :, 0], exif = 255, Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    folder.mkdir()
    Image.fromarray(noise).save(folder / "alpha.png")
    Image.fromarray(noise[..., 0].astype(np.uint16) * 250).save(folder / "deep.png")
    Image.fromarray(noise[..., :3]).save(folder / "turned.jpg", exif=exif)
    Image.new("RGB", (9, 9), "green").convert("P").save(folder / "palette.gif")
    Image.new("RGB", (9, 9), "blue").convert("CMYK").save(folder / "print.jpg")
    (folder / "notes.txt").write_text("no image")
    (folder / "broken.tif").write_text("no image")
    assert predict.main([f"--model={export}", str(folder)]) == 0
    ours, theirs = (
        list(csv.reader(x)) for x in (capsys.readouterr().out.splitlines(), standalone(export, folder))
    )
    assert len(ours) == 6 and [row[:2] for row in ours] == [row[:2] for row in theirs]
    assert [float(row[2]) for row in ours[1:]] == pytest.approx(
        [float(row[2]) for row in theirs[1:]], abs=1e-5
    )


def test_the_script_does_not_guess_the_range_of_twelve_bits(tmp_path):
    values = np.random.default_rng(0).integers(0, 4096, (30, 20), np.uint16)
    Image.fromarray(values).save(tmp_path / "deep.png")
    with pytest.raises(Unsupported):
        Model(release.make_export(tmp_path)).pixels(tmp_path / "deep.png")


@pytest.mark.parametrize("side", [16, 128, 224])
def test_the_check_takes_any_antialiasing_and_nothing_else(tmp_path, monkeypatch, side):
    write_onnx(release.color_network((0, 1, 2), side), tmp_path / "model.onnx", decision=Decision.plain(3, 3))
    handover._write_reference(tmp_path, steps := Preprocessing(side, side))
    write_json(tmp_path / "model.json", {"classes": release.COLORS, "preprocessing": steps.to_dict()})
    model, image, ways = Model(tmp_path), Image.open(tmp_path / "reference.png"), Image.Resampling
    for way in (ways.BILINEAR, ways.BICUBIC, ways.LANCZOS, ways.BOX):
        monkeypatch.setattr(model, "pixels", lambda _, way=way: np.asarray(image.resize((side, side), way)))
        model.check()
    right, aliased = model.pixels(None), tf.image.resize(np.asarray(image), (side, side)).numpy()
    for wrong in (aliased, right[..., ::-1], right[::-1], ImageOps.fit(image, (side, side))):
        monkeypatch.setattr(model, "pixels", lambda _, wrong=wrong: np.asarray(wrong))
        with pytest.raises(SystemExit, match="failed"):
            model.check()


def test_the_card_gives_the_verdict_and_names_stay_text(tmp_path):
    export = release.make_export(tmp_path, classes=("<b>", "[a](b)", "x\n# y"))
    card = (export / "MODEL_CARD.md").read_text("utf-8")
    assert r"x \# y, \<b\>, \[a\](b)" in card
    assert "(`check`)" in card and "right on 15 of 18 test images (83.3%)" in card


def test_the_saved_model_loads_without_our_code(tmp_path):
    make_run(tmp_path, "stretch")
    assert printed(SAVED_MODEL, tmp_path) == ["green"]


def test_exporting_another_classifier(tmp_path, monkeypatch, capsys):
    release.make_export(tmp_path / "runs/field")
    monkeypatch.chdir(tmp_path)
    exec(ANY_MODEL, {})
    assert re.fullmatch(r"Latency\(median_ms=.*\n\(17, 3\)\n", capsys.readouterr().out)
