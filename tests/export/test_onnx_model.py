import keras
import numpy as np
import onnx
import pytest
from keras import layers

from export import Classifier, write_onnx
from export.onnx_layers import translate
from export.onnx_model import convert_with_tf2onnx
from models.build import build_network
from models.cells.published import PUBLISHED
from models.spec import NetworkSpec
from tests.export.classifiers import cell, classifier, random_images

IMAGES = random_images(5)


def chain(*steps):
    def body(x):
        for step in steps:
            x = step(x)
        return x

    return body


def read_twice(x):
    x = layers.Conv2D(4, 1)(x)
    return layers.Add()([layers.BatchNormalization()(x), x])


def used_twice(x):
    layer = layers.Conv2D(4, 1)
    return layer(layer(x))


TRANSLATED = {
    "cell": cell,
    "same at stride 2": layers.Conv2D(3, (3, 4), 2, "same"),
    "dilated": layers.SeparableConv2D(3, 5, padding="same", dilation_rate=2, depth_multiplier=2),
    "grouped": layers.Conv2D(4, (1, 3), groups=2),
    "bias and norm": chain(layers.Conv2D(3, 3), layers.BatchNormalization(center=False, scale=False)),
    "norm after pooling": chain(layers.MaxPooling2D(2), layers.BatchNormalization()),
    "norm of a map that is read twice": read_twice,
    "average ignores padding": layers.AveragePooling2D(3, 2, "same"),
    "zeros count in an average": chain(layers.ZeroPadding2D(), layers.AveragePooling2D(3, 2)),
    "zeros count in a maximum": chain(layers.ZeroPadding2D(), layers.MaxPooling2D(3, 2)),
    "subsampling": chain(layers.MaxPooling2D(3, 1, "same"), layers.AveragePooling2D(1, 2)),
    "uneven crop": layers.Cropping2D(((1, 2), (0, 3))),
    "rescaling by channel": layers.Rescaling([1, 2, 3, 4], offset=-1),
}
CONVERTED = {
    "activation": layers.Conv2D(3, 3, activation="tanh"),
    "capped relu": layers.ReLU(max_value=0.5),
    "bare op": keras.ops.abs,
    "layer used twice": used_twice,
    "rows joined": lambda x: layers.Concatenate(axis=1)([x, layers.ReLU()(x)]),
    "dropout": layers.Dropout(0.5),
}


def assert_matches(model, path, images=IMAGES):
    onnx.checker.check_model(path, full_check=True)
    np.testing.assert_allclose(Classifier(path)(images), model(images), atol=1e-5)


@pytest.mark.parametrize("name", TRANSLATED)
def test_translated_layers_match_keras(name, tmp_path):
    model = classifier(TRANSLATED[name])
    assert write_onnx(model, tmp_path / "m.onnx") == "direct"
    assert_matches(model, tmp_path / "m.onnx")


@pytest.mark.parametrize("name", CONVERTED)
def test_anything_else_goes_through_tf2onnx(name, tmp_path):
    model = classifier(CONVERTED[name])
    assert write_onnx(model, tmp_path / "m.onnx") == "tf2onnx"
    assert_matches(model, tmp_path / "m.onnx")


def test_the_translation_matches_tf2onnx(tmp_path):
    model = classifier(cell)
    onnx.save(translate(model), tmp_path / "fast.onnx")
    onnx.save(convert_with_tf2onnx(model), tmp_path / "plain.onnx")
    fast, plain = (Classifier(tmp_path / name)(IMAGES) for name in ("fast.onnx", "plain.onnx"))
    np.testing.assert_allclose(fast, plain, atol=1e-5)


@pytest.mark.parametrize(("stem", "standardize"), [("small", True), ("large", False)])
@pytest.mark.parametrize("convert", [translate, pytest.param(convert_with_tf2onnx, marks=pytest.mark.slow)])
def test_both_converters_write_the_projects_networks(convert, stem, standardize, tmp_path):
    spec = NetworkSpec((19, 22), 3, cells=2, channels=4, stem=stem, reductions=(0,), standardize=standardize)
    model = build_network(PUBLISHED["adaptnas"], spec)
    onnx.save(convert(model), tmp_path / "m.onnx")
    assert_matches(model, tmp_path / "m.onnx", random_images(3, spec.input_shape))


def test_flattening_keeps_the_order_of_keras(tmp_path):
    steps = [layers.Rescaling(0.01), layers.Flatten(), layers.Dense(3), layers.Softmax()]
    model = keras.Sequential([keras.Input((9, 10, 3)), *steps])
    onnx.save(translate(model), tmp_path / "m.onnx")
    assert_matches(model, tmp_path / "m.onnx")


def test_batch_norm_leaves_no_node():
    ops = [node.op_type for node in translate(classifier(cell)).graph.node]
    assert set(ops[ops.index("Conv") :]).isdisjoint({"BatchNormalization", "Mul", "Transpose"})
    assert ops[ops.index("Conv") :].count("Add") == 2  # the three branches


@pytest.mark.parametrize("side", [8, 33, 224])
def test_flat_images_match(side, tmp_path):
    model = classifier(layers.ReLU(), shape=(side, side, 3))
    write_onnx(model, tmp_path / "m.onnx")
    flat = np.stack([np.full((side, side, 3), tone, np.uint8) for tone in (0, 1, 77, 200, 255)])
    np.testing.assert_allclose(Classifier(tmp_path / "m.onnx")(flat), model(flat), atol=1e-4, equal_nan=False)


def test_a_sequential_float_model_gets_the_same_signature(tmp_path):
    model = keras.Sequential(
        [keras.Input((9, 10, 3)), layers.Rescaling(0.001), layers.Flatten(), layers.Dense(3, "softmax")]
    )
    write_onnx(model, tmp_path / "m.onnx", metadata={"note": "Äpfel"})
    graph = onnx.load(tmp_path / "m.onnx").graph
    assert [onnx.helper.printable_value_info(value) for value in (*graph.input, *graph.output)] == [
        "%images[UINT8, batchx9x10x3]",
        "%probabilities[FLOAT, batchx3]",
    ]
    assert Classifier(tmp_path / "m.onnx").metadata == {"note": "Äpfel"}
    assert_matches(model, tmp_path / "m.onnx")


@pytest.mark.parametrize("shape", [(5,), (None, None, 3)])
def test_other_models_are_refused(shape, tmp_path):
    model = keras.Sequential([keras.Input(shape), layers.Dense(2)])
    with pytest.raises(ValueError, match=r"fixed \(height, width, channels\)"):
        write_onnx(model, tmp_path / "m.onnx")
