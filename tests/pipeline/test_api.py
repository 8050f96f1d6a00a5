import io
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas
import pytest
from PIL import Image

import adaptnas
from components.data.readers import npz
from components.data.readers.listing import Location
from pipeline import predict
from pipeline.api.arrays import as_contents, as_location
from tests.components import release
from tests.components.domains import stripes
from tests.pipeline.real import ROOT, FlatRun, differences

FLAGS = dict(flag[2:].split("=") for flag in FlatRun.FLAGS)


@pytest.mark.slow
def test_fit_gives_the_commands_bits_beside_tensorflow_and_another_models(
    flat_run, tmp_path, monkeypatch, capsys
):
    assert "tensorflow" in sys.modules
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models.py").write_text("raise ImportError('the user has a models of their own')")
    run = adaptnas.fit(flat_run.source, flat_run.target, "run", **FLAGS)
    assert "retrain: running" in capsys.readouterr().err
    assert not differences(flat_run.workdir, run.workdir)
    assert run.verdict["verdict"] in run._repr_html_()
    assert run.report.is_file()
    assert run.metrics["classes"] == run.model.classes == adaptnas.load(run).classes == ["across", "down"]
    with pytest.raises(adaptnas.GateError, match="parameters"):
        adaptnas.fit(workdir="run", stage="tune", max_parameters=10, min_accuracy=None)


@pytest.mark.slow
def test_a_model_answers_alike_for_paths_pictures_and_arrays(flat_run, capsys):
    model, paths = adaptnas.load(flat_run.workdir), sorted(flat_run.target.iterdir())[::20]
    assert predict.main([f"--model={flat_run.workdir}", *map(str, paths)]) == 0
    printed = [line.split(",")[1] or None for line in capsys.readouterr().out.splitlines()[1:]]
    assert model.predict(paths) == printed and printed.count(None) <= 1
    assert all(
        label in (None, path.name.partition("-")[0]) for label, path in zip(printed, paths, strict=True)
    )
    pictures = [Image.open(path).convert("RGB") for path in paths]
    for others in (pictures, np.stack(pictures), np.stack(pictures) / 255):
        np.testing.assert_array_equal(model.probabilities(others), model.probabilities(paths))
    enlarged = pictures[0].resize((80, 80), Image.Resampling.NEAREST)
    assert model.classes[model.probabilities(enlarged).argmax()] == printed[0]
    assert model.probabilities([]).shape == (0, 2)
    images, labels = stripes(40, seed=5)
    found = model.evaluate((images.astype(np.uint8), np.array(model.classes)[labels]))
    assert (found["count"], found["accuracy"] > 0.9) == (40, True)
    for wrong, message in (
        ("nowhere.png", "nowhere.png cannot be read"),
        ([np.zeros(5)], "image 0 has shape"),
        (7, "got int"),
    ):
        with pytest.raises(adaptnas.InputError, match=message):
            model.predict(wrong)


@pytest.mark.slow
def test_load_needs_no_tensorflow_and_no_models_of_ours(flat_run, tmp_path):
    (tmp_path / "models.py").write_text("own = True")
    code = f"""
import sys, models, adaptnas
model = adaptnas.load({str(flat_run.workdir)!r})
model.evaluate({str(flat_run.target)!r})
print(models.own, "tensorflow" in sys.modules, *model.predict({str(flat_run.target / "down-1.png")!r}))
"""
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=variables, text=True)
    assert output.split() == ["True", "False", "down"]


def test_fit_takes_arrays(tmp_path):
    images, labels = stripes(40)
    images = images.astype(np.uint8)
    run = adaptnas.fit(
        (images, labels), images[::-1] // 2, tmp_path / "run", stage="ingest", pretrained="none"
    )
    stored = np.load(run.workdir / "ingest/target/labels.npy")
    assert stored.tolist() == [-1] * 40
    with pytest.raises(adaptnas.InputError, match="no evaluate/metrics"):
        assert run.metrics


@pytest.mark.parametrize(
    ("flags", "message"),
    [({"max_minute": 3}, "max_minutes"), ({"source": "nowhere", "target": "builtin:optdigits"}, "nowhere")],
)
def test_a_mistake_is_an_exception_that_names_it(tmp_path, flags, message):
    with pytest.raises(adaptnas.InputError, match=message):
        adaptnas.fit(workdir=tmp_path / "run", **flags)
    with pytest.raises(adaptnas.InputError):
        adaptnas.load(tmp_path / "run")


def test_arrays_are_saved_by_their_content_and_never_pickled(tmp_path):
    images = np.zeros((3, 4, 4), np.uint8)
    labels = np.array(["a", None, float("nan")], object)
    first = as_location((images, labels), tmp_path, "target")
    assert first == as_location((images.copy(), ["a", "", ""]), tmp_path, "target")
    assert first != as_location((images + 1, labels), tmp_path, "target")
    with pytest.raises(adaptnas.InputError, match="one path"):
        as_location(["a.png", "b.png"], tmp_path, "target")
    with pytest.raises(adaptnas.InputError, match="differ in size"):
        as_location([np.zeros((4, 4)), np.zeros((5, 5))], tmp_path, "target")


def test_pictures_are_saved_by_their_colors(tmp_path):
    picture = Image.new("RGB", (4, 4), "red").quantize()
    saved = np.load(as_location([picture, picture.convert("RGB")], tmp_path, "target"))["x"]
    assert (saved == (255, 0, 0)).all()


def test_a_broken_picture_is_named():
    Image.effect_noise((64, 64), 50).save(file := io.BytesIO(), "JPEG")
    for broken in (Image.open(io.BytesIO(file.getvalue()[:900])), [[1, 2], [3]]):
        with pytest.raises(adaptnas.InputError, match="image 0"):
            list(as_contents([broken]))


def test_frames_in_one_buffer_each_get_their_answer(tmp_path):
    def camera(frame):
        for color in np.eye(3, dtype=np.uint8)[[0, 1, 2] * 20]:
            frame[:] = 200 * color
            yield frame

    model = adaptnas.load(release.make_export(tmp_path))
    assert model.predict(camera(np.empty((8, 8, 3), np.uint8))) == [*release.COLORS] * 20
    file, frames = tmp_path / "frame.png", camera(np.empty((8, 8, 3), np.uint8))
    assert model.predict(Image.fromarray(x).save(file) or file for x in frames) == [*release.COLORS] * 20


def test_nested_lists_are_arrays_and_a_model_can_be_pickled(tmp_path):
    model = adaptnas.load(release.make_export(tmp_path))
    images = np.random.default_rng(0).integers(256, size=(2, 9, 7, 3), dtype=np.uint8)
    expected = model.probabilities(images)
    np.testing.assert_array_equal(model.probabilities(images.tolist()), expected)
    np.testing.assert_array_equal(model.probabilities(images[0].tolist()), expected[:1])
    np.testing.assert_array_equal(model.probabilities(list(images[0])), expected[:1])
    assert len(model.predict([images[0].tolist(), images[1, :5].tolist()])) == 2
    sent = pickle.dumps(model)
    model.file.unlink()
    np.testing.assert_array_equal(pickle.loads(sent).probabilities(images), expected)


@pytest.mark.parametrize("kind", ["string", "category", "object", "Int64"])
def test_a_column_of_labels_may_lack_some(tmp_path, kind):
    labels = pandas.Series([3, None, 4] if kind == "Int64" else ["3", pandas.NA, "4"], dtype=kind)
    file = as_location((np.zeros((3, 8, 8), np.uint8), labels), tmp_path, "target")
    assert [x.label for x in npz.read(Location(file, tmp_path)).entries()] == ["3", None, "4"]


@pytest.mark.parametrize(
    ("labels", "wanted"),
    [
        (pandas.DataFrame({"label": ["a", None, "b"]}), ["a", None, "b"]),
        (pandas.get_dummies(pandas.Series(["a", "a", "b"], dtype="string")), ["a", "a", "b"]),
        (pandas.cut([1, np.nan, 3], [0.5, 2, 4]), ["(0.5, 2.0]", None, "(2.0, 4.0]"]),
        (np.ma.array([3, 5, 4], mask=[0, 1, 0]), ["3", None, "4"]),
    ],
)
def test_what_else_a_data_frame_gives(tmp_path, labels, wanted):
    file = as_location((pandas.Series(list(np.zeros((3, 8, 8), np.uint8))), labels), tmp_path, "target")
    assert [x.label for x in npz.read(Location(file, tmp_path)).entries()] == wanted
