"""A height and a width, from the data to every export."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import adaptnas
from components.core.errors import InputError
from components.core.files import read_json
from components.data.decoding.images import Preprocessing
from components.data.store import stored_pixels
from components.ingest import IngestOptions, picks
from export import Classifier
from pipeline import run
from tests.models.pretrained import write_mobilenet, write_transformer
from tests.pipeline.photographs import write_photographs
from tests.pipeline.real import TINY


@pytest.mark.parametrize(
    ("source", "target", "size"),
    [
        ([(640, 256)] * 9, [(1260, 500)] * 9, (200, 80)),
        ([(300, 400)] * 9, [(720, 1280)] * 9, (112, 144)),
        ([(300, 400), (400, 300)] * 9, [(300, 400)] * 9, 128),
        ([(300, 400)] * 19 + [(400, 300)], [(300, 400)] * 9, (112, 144)),
        ([(28, 28)] * 9, [(32, 20)] * 9, 32),
        ([(220, 200)] * 9, [(220, 200)] * 9, 128),
        ([(10, 9000)] * 9, [], (48, 360)),
    ],
)
def test_the_shape_follows_the_data(source, target, size):
    assert picks.image_size(*picks.typical(map(np.array, (source, target))))[0] == size


def test_the_flag_takes_one_number_or_two():
    assert [IngestOptions(image_size=x).image_size for x in (64, "64x64", "640X256")] == [64, 64, "640x256"]
    for wrong in ("64x", "0x64", "64x64x3", "9000x64"):
        with pytest.raises(InputError, match=r"--image_size must be .* or two as HxW"):
            IngestOptions(image_size=wrong)


def long_parts(folder, shape):
    data = write_photographs(folder)
    for file in folder.rglob("*.png"):
        Image.open(file).resize(shape[::-1]).save(file)
    return [*data, f"--workdir={folder / 'run'}", "--threads=1"]


def check_export(folder, pictures):
    """Returns the input's shape."""
    export, image = folder / "run/export", folder / "target/red-2.png"
    shape = tuple(read_json(export / "model.json")["input"]["shape"][1:])
    files = sorted(folder.glob(pictures))
    answers = zip(adaptnas.load(export).predict(files), files, strict=True)
    assert np.mean([name in str(file.relative_to(folder)) for name, file in answers]) > 0.8
    assert Classifier(export / "model.onnx").image_shape == shape
    assert (model := adaptnas.load(export)).explain(image).shape == (1, *shape[:2])
    script = [sys.executable, export / "predict.py"]
    assert subprocess.check_output([*script, "--check"]).startswith(b"passed: pixels differ by up to 0")
    alone = float(subprocess.check_output([*script, image]).rpartition(b",")[2])
    assert alone == pytest.approx(model.probabilities(image).max(), abs=1e-5)
    return shape


@pytest.mark.slow
@pytest.mark.parametrize("fit", ["pad", "crop"])
def test_cells_from_scratch_take_a_given_shape(tmp_path, fit):
    flags = [
        *TINY,
        *long_parts(tmp_path, (90, 50)),
        "--image_size=18x8",
        "--retrain_channels=8",
        "--ingest_crop_fraction=0.8",
    ]
    own = (
        ["--search_image_size=8", "--search_task=rotation"]
        if fit == "pad"
        else ["--export_int8", "--export_tflite"]
    )
    assert run.main([*flags, *own, f"--ingest_fit={fit}", "--export_int8_tolerance=1", "--reject=false"]) == 0
    assert (
        check_export(tmp_path, "source/*/*")
        == stored_pixels(tmp_path / "run", "target").shape[1:]
        == (18, 8, 3)
    )


@pytest.mark.slow
@pytest.mark.parametrize("own", [[], ["--cell_search=always", "--search_cells=1", "--retrain_cells=1"]])
def test_pretrained_networks_take_the_datas_shape_through_an_update(tmp_path, own):
    networks = (
        f"--pretrained={write_transformer(tmp_path / 'teacher')},{write_mobilenet(tmp_path / 'mobile')}"
    )
    steps = ["--search_steps=6", "--tune_steps=4", "--retrain_steps=30", "--reject=false"]
    flags = [*long_parts(tmp_path, (100, 300)), networks, *steps, *own]
    assert run.main(flags) == 0
    assert read_json(tmp_path / "run/ingest/summary.json")["picks"]["cutout"] == 0
    rows = read_json(tmp_path / "run/tune/choice.json")["frontier"]
    assert all(2 * row["model"]["size"][0] <= row["model"]["size"][1] for row in rows)
    (tmp_path / "picks.csv").write_text("path,label,purpose\nred-2.png,red,train\n")
    assert run.main([flags[2], f"--target_labels_from={tmp_path / 'picks.csv'}"]) == 0
    height, width, _ = check_export(tmp_path, "target/*")
    assert 2 * height <= width


def test_padding_rounds_a_tie_as_stored_exports_do():
    fitted = Preprocessing(224, 224, "pad").fitted(Image.new("RGB", (576, 81)))
    assert np.sum(fitted[:, 0, 0] == 0) == 32  # of 31.5
