import keras
import numpy as np
import onnx

from export import Classifier, write_int8, write_onnx
from export.balance import balanced
from models import backbones
from models.build import build_prefix
from models.spec import Prefix
from tests.export.classifiers import cell, classifier, random_images
from tests.models.pretrained import write_transformer


def test_int8_keeps_the_answers_and_the_metadata_quietly(tmp_path, capfd, caplog):
    write_onnx(classifier(cell), tmp_path / "float.onnx", metadata={"note": "kept"})
    write_int8(tmp_path / "float.onnx", tmp_path / "int8.onnx", np.split(random_images(32), 4))
    exact, int8 = Classifier(tmp_path / "float.onnx"), Classifier(tmp_path / "int8.onnx")

    # Faint images have a far smaller variance than any that calibration saw.
    images = np.concatenate([random_images(8, seed=1) // divisor for divisor in (1, 32)])
    np.testing.assert_allclose(int8(images), exact(images), atol=0.02)
    np.testing.assert_allclose(int8(images).sum(1), 1, atol=1e-5)
    kernels = [each for each in onnx.load(tmp_path / "int8.onnx").graph.initializer if len(each.dims) == 4]
    assert {each.data_type for each in kernels} == {onnx.TensorProto.INT8}
    assert int8.metadata["note"] == "kept"
    assert capfd.readouterr() == ("", "") and not caplog.records


def test_a_channel_of_huge_values_costs_less_once_it_is_spread(tmp_path, monkeypatch, capfd, caplog):
    model = build_prefix(Prefix(backbones.load(write_transformer(tmp_path, width=64)), 28, 2, "pooled"))
    for norm in (each for each in model.layers if each.name.endswith("norm2")):
        norm.gamma.assign(norm.gamma * (1 + 30 * np.eye(64)[0]))
    write_onnx(model, path := tmp_path / "float.onnx")
    images = np.random.default_rng(0).integers(256, size=(8, 28, 28, 3), dtype=np.uint8)

    def error():
        write_int8(path, tmp_path / "int8.onnx", ())
        return np.mean((Classifier(tmp_path / "int8.onnx")(images) - Classifier(path)(images)) ** 2)

    spread = error()
    assert capfd.readouterr() == ("", "") and not caplog.records
    monkeypatch.setattr("export.quantize.spread_outliers", lambda graph, products: None)
    assert 0 < spread < error() / 2


def test_balancing_evens_out_a_sum_and_changes_no_answer():
    keras.utils.set_random_seed(0)
    images, layers = keras.Input((8, 8, 3), dtype="uint8"), keras.layers
    x = layers.Conv2D(6, 1)(layers.Rescaling(1 / 255)(images))
    total = layers.Add(name="sum")([x, (wide := layers.Conv2D(6, 3, padding="same"))(x)])
    pooled = layers.GlobalAveragePooling2D()(layers.DepthwiseConv2D(3)(total))
    model = keras.Model(images, layers.Dense(3)(pooled))
    wide.kernel.assign(wide.kernel * np.float32([100, 30, 1, 1, 1, 1]))
    pixels = np.random.default_rng(0).integers(256, size=(8, 8, 8, 3), dtype=np.uint8)
    even = balanced(model, pixels)
    np.testing.assert_allclose(even(pixels), model(pixels), rtol=1e-3, atol=1e-4)
    before, after = (
        np.abs(keras.Model(each.input, each.get_layer("sum").output)(pixels)).max((0, 1, 2))
        for each in (model, even)
    )
    assert before.max() > 20 * np.median(before) and after.max() < 1.5 * np.median(after)
