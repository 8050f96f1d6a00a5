import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import softmax

from models import GradientReversal, NetworkSpec, Supernet
from models.cells.supernet import CellPath, gumbel_noise, gumbel_path, softmax_path

OPERATIONS = ("none", "skip_connect", "dil_conv_3x3")
IMAGES = tf.constant(np.random.default_rng(0).integers(0, 256, (4, 7, 9, 3), np.uint8))


@pytest.fixture(scope="module")
def supernet():
    return Supernet(NetworkSpec((7, 9), 3, cells=2, channels=4, reductions=(1,)), OPERATIONS, nodes=2)


def test_the_straight_through_gradient_has_its_closed_form():
    rng, temperature = np.random.default_rng(0), 0.7
    logits = tf.constant(rng.normal(size=(2, 5, 8)), tf.float32)
    noise, upstream = gumbel_noise(rng, logits.shape), rng.normal(size=(2, 5, 1)).astype(np.float32)
    with tf.GradientTape() as tape:
        tape.watch(logits)
        path = gumbel_path(logits, noise, temperature)
    p, drawn = softmax((logits.numpy() + noise) / temperature, axis=-1), (logits.numpy() + noise).argmax(-1)
    np.testing.assert_array_equal(path.choices[..., 0], drawn)
    np.testing.assert_array_equal(path.gates, np.ones((2, 5, 1)))
    one_hot = np.eye(8)[drawn]
    expected = upstream * (p * one_hot).sum(-1, keepdims=True) * (one_hot - p) / temperature
    np.testing.assert_allclose(tape.gradient(path.gates, logits, tf.constant(upstream)), expected, atol=1e-6)


def test_draws_follow_the_architectures_probabilities():
    logits = tf.broadcast_to(tf.math.log([0.7, 0.2, 0.1]), [2, 10_000, 3])
    choices = gumbel_path(logits, gumbel_noise(np.random.default_rng(0), logits.shape), 10.0).choices
    np.testing.assert_allclose(np.bincount(np.ravel(choices)) / 20_000, [0.7, 0.2, 0.1], atol=0.01)


def test_a_single_path_equals_the_weighted_sum_with_one_hot_weights(supernet):
    choices = tf.constant([[[2], [1], [0], [2], [1]], [[1], [2], [2], [0], [2]]])
    one_hot, ones = tf.one_hot(choices[..., 0], 3), tf.ones([2, 5, 1])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([one_hot, ones])
        single = supernet.forward(IMAGES, CellPath(choices, ones))[1] ** 2
        summed = supernet.forward(IMAGES, CellPath(softmax_path(one_hot).choices, one_hot))[1] ** 2
    np.testing.assert_allclose(single, summed, atol=1e-5)
    expected = tf.reduce_sum(tape.gradient(summed, one_hot) * one_hot, -1, keepdims=True)
    assert np.abs(expected).max() > 1e-3
    np.testing.assert_allclose(tape.gradient(single, ones), expected, atol=1e-4)
    for found, wanted in zip(*(tape.gradient(y, supernet.banks) for y in (single, summed)), strict=True):
        np.testing.assert_allclose(tf.convert_to_tensor(found), tf.convert_to_tensor(wanted), atol=1e-4)


def test_the_discriminator_descends_while_the_features_get_the_reversed_gradient(supernet):
    path, shared = CellPath(tf.fill([2, 5, 1], 2)), supernet.shared

    def loss_and_gradient(reversal):
        with tf.GradientTape() as tape:
            logits = supernet.forward(IMAGES, path, reversal)[2]
            loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits([0.0, 0, 1, 1], logits))
        return float(loss), tape.gradient(loss, shared).numpy()

    before, discriminators = loss_and_gradient(0.0)  # nothing passes the reversal
    features = loss_and_gradient(0.5)[1] - discriminators
    assert not features[discriminators != 0].any()
    np.testing.assert_allclose(features, -0.5 * (loss_and_gradient(-1.0)[1] - discriminators), atol=1e-6)
    start = shared.numpy()
    for gradient, direction in ((discriminators, -1), (features, 1)):
        shared.assign(start - 0.01 * gradient / np.linalg.norm(gradient))
        assert np.sign(loss_and_gradient(0.0)[0] - before) == direction
    shared.assign(start)


def test_the_supernet_is_a_keras_model_that_reloads(supernet, tmp_path):
    supernet.save(tmp_path / "supernet.keras")
    loaded = keras.saving.load_model(tmp_path / "supernet.keras", {"Supernet": Supernet})
    np.testing.assert_array_equal(loaded(IMAGES), supernet(IMAGES))
    assert loaded.genotype() == supernet.genotype()


def test_the_reversal_layer():
    x, layer = tf.constant([1.0, 2.0]), GradientReversal.from_config(GradientReversal(0.25).get_config())
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = layer(x)
    np.testing.assert_array_equal([y, tape.gradient(y, x)], [[1, 2], [-0.25, -0.25]])
