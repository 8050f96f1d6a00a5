import math

import keras
import numpy as np
import pytest
import tensorflow as tf

from models import PUBLISHED, Genotype, NetworkSpec, build_network
from models.build import build
from models.cells import stack
from models.layers.fast import FastLayers
from models.layers.weights import by_name, initial_vector
from models.spec import Cells, ModelSpec

# Trainable parameters of the authors' PyTorch networks for CIFAR-10 and ImageNet.
PARAMETERS = {
    "adaptnas": (3_995_398, 5_510_080),
    "darts_v2": (3_349_342, 4_718_752),
    "gdas": (3_368_782, 4_969_216),
    "pdarts": (3_433_798, 4_944_352),
    "pc_darts": (3_634_678, 5_270_560),
    "drnas": (4_099_294, 5_738_464),
}
EVERY_OPERATION = Genotype(
    normal=(("sep_conv_3x3", 0), ("skip_connect", 1), ("dil_conv_5x5", 2), ("avg_pool_3x3", 0)),
    reduce=(("sep_conv_5x5", 0), ("skip_connect", 1), ("max_pool_3x3", 1), ("dil_conv_3x3", 0)),
)


def built(genotype, spec):
    return build(ModelSpec(spec.input_shape[0], cells=Cells(genotype, spec.cells, spec.channels)), spec)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "darts_v2")) for name in PARAMETERS]
)
def test_published_cells_have_their_parameter_counts(name):
    specs = NetworkSpec(32, 10, cells=20, channels=36), NetworkSpec(224, 1000, 14, 48, stem="large")
    models = (built(PUBLISHED[name], spec).model for spec in specs)
    counts = tuple(sum(math.prod(weight.shape) for weight in model.trainable_weights) for model in models)
    assert counts == PARAMETERS[name]


@pytest.mark.parametrize(
    ("size", "classes", "stem"),
    [(28, 2, "small"), (30, 3, "medium"), (33, 101, "large"), ((45, 61), 3, "small"), (4, 2, "small")],
)
def test_the_tuned_path_equals_the_keras_model_at_any_size(size, classes, stem):
    spec = NetworkSpec(size, classes, 3, 5, stem, standardize=classes == 3, auxiliary_width=4)
    whole, rng = built(EVERY_OPERATION, spec), np.random.default_rng(0)
    layers, outputs = whole.layers, whole.outputs
    model = keras.Model(whole.model.input, [outputs.logits, outputs.auxiliary_logits])
    vector = initial_vector(layers.weights, rng)
    vector = tf.constant(vector + rng.normal(0, 0.1, vector.shape), tf.float32)  # scales and offsets too
    whole.assign(by_name(layers.weights, vector))
    images = tf.constant(rng.integers(0, 256, (6, *spec.input_shape), np.uint8))
    dy = [tf.constant(rng.normal(size=(6, classes)), tf.float32) for _ in range(2)]

    with tf.GradientTape(persistent=True) as tape:
        tape.watch(vector)
        plain = list(model(images, training=True))
        fast = FastLayers(by_name(layers.weights, vector))
        fast = stack.network(
            fast, images, spec, stack.nodes_of(Cells(EVERY_OPERATION, spec.cells, spec.channels))
        )
        fast = [fast.logits, fast.auxiliary_logits]
    assert np.shape(plain) == (2, 6, classes)
    np.testing.assert_allclose(fast, plain, atol=2e-3)
    variables = [layers.variables[weight.name] for weight in layers.weights]
    expected = np.concatenate([np.ravel(each) for each in tape.gradient(plain, variables, dy)])
    assert np.linalg.norm(tape.gradient(fast, vector, dy) - expected) < 0.01 * np.linalg.norm(expected)


def test_a_network_is_stock_keras_and_reloads(tmp_path):
    model = build_network(EVERY_OPERATION, NetworkSpec(8, 3, 3, 4, auxiliary_width=4), drop_path=0.2)
    assert all(type(layer).__module__.startswith("keras.") for layer in model.layers)
    model.save(tmp_path / "model.keras")
    images = np.random.default_rng(0).integers(0, 256, (2, 8, 8, 3), np.uint8)
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "model.keras")(images), model(images))


def test_drop_path_spares_identities():
    model = build_network(EVERY_OPERATION, NetworkSpec(8, 3, 3, 4), drop_path=0.2)
    # Three cells of four edges; the normal cell's skip is the one identity.
    assert sum(isinstance(layer, keras.layers.Dropout) for layer in model.layers) == 11


def test_reductions_are_at_the_thirds_unless_given():
    assert NetworkSpec(32, 10, cells=20).reduction_cells == (6, 13)
    assert NetworkSpec(32, 10, cells=8).reduction_cells == (2, 5)
    assert [NetworkSpec(32, 10, reductions=(1, 2)).cell_channels(i) for i in range(5)] == [16, 32, 64, 64, 64]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"image_size": 3}, "too small"),
        ({"stem": "large"}, "too small"),
        ({"reductions": (5,)}, "from 0 to 4"),
    ],
)
def test_an_impossible_frame_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        NetworkSpec(**{"image_size": 16, "classes": 2, **arguments})


def test_a_notebook_may_have_its_channels_first():
    spec, images = NetworkSpec(image_size=8, classes=3, cells=2, channels=4), np.ones((2, 8, 8, 3), "uint8")
    wanted = build_network(PUBLISHED["darts_v2"], spec)(images)
    keras.config.set_image_data_format("channels_first")
    try:
        np.testing.assert_array_equal(build_network(PUBLISHED["darts_v2"], spec)(images), wanted)
        assert keras.config.image_data_format() == "channels_first"
    finally:
        keras.config.set_image_data_format("channels_last")
