"""Each operation three ways: NumPy, stock Keras layers, and the tuned kernels behind a supernet's switch."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from models.cells.edges import Edge
from models.cells.operations import OPERATIONS, Operation
from models.layers.depthwise import depthwise_conv
from models.layers.stock import KerasLayers
from tests.models import reference

CASES = [(name, stride) for name in OPERATIONS for stride in (1, 2)]
SHAPES = [(3, 8, 8, 8), (3, 7, 10, 5)]


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def stock(apply, shape, stride, weights=None):
    layers, inputs = KerasLayers().without_affine(), keras.Input(shape[1:])
    model = keras.Model(inputs, keras.layers.Identity()(apply(layers, inputs, stride)))
    rng = np.random.default_rng(1)
    weights = weights or {weight.name: rng.normal(size=weight.shape) for weight in layers.weights}
    for name, value in weights.items():
        layers.variables[name].assign(value)
    return model, [layers.variables[weight.name] for weight in layers.weights]


@pytest.fixture(scope="module", params=["this machine's", "portable"])
def edge(request):
    """The portable kernels are those of a GPU, and of a CPU without oneDNN."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "portable":
            patch.setattr("models.device.on_gpu", lambda: True)
        return Edge(tuple(OPERATIONS), [shape[-1] for shape in SHAPES])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("name", "stride"), CASES)
def test_a_final_networks_operation_matches_numpy(name, stride, shape):
    x = normal(*shape)
    model, weights = stock(OPERATIONS[name].apply, shape, stride)
    np.testing.assert_allclose(
        model(x, training=True), reference.operation(name, x, stride, weights), atol=1e-4
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("name", "stride"), CASES)
def test_a_supernets_edge_matches_numpy_and_the_plain_gradients(edge, name, stride, shape):
    rng, x = np.random.default_rng(0), tf.constant(normal(*shape))
    slots = [tf.constant(rng.normal(size=slot.shape), tf.float32) for slot in edge.slots(shape[-1])]
    named = edge.weights_of(name, stride, slots)
    weights = list(named.values())
    expected = reference.operation(name, x.numpy(), stride, weights, supernet=True)
    model, variables = stock(OPERATIONS[name].in_supernet, shape, stride, named)
    choice, dy = tf.constant(list(OPERATIONS).index(name)), tf.constant(normal(*expected.shape) ** 2)

    with tf.GradientTape(persistent=True) as tape:
        tape.watch([x, *slots])
        row = tf.concat([tf.reshape(slot, [-1]) for slot in slots], 0)
        fast, frozen = (edge(x, choice, row, stride, frozen) for frozen in (False, True))
        plain = model(x, training=True)
    np.testing.assert_allclose(fast, expected, atol=1e-4)
    wanted = tape.gradient(plain, [x, *variables], dy)
    for found, gradient in zip(tape.gradient(fast, [x, *weights], dy), wanted, strict=True):
        np.testing.assert_allclose(found, gradient, atol=2e-3, rtol=1e-3)
    np.testing.assert_allclose(tape.gradient(frozen, x, dy), wanted[0], atol=2e-3, rtol=1e-3)
    assert tape.gradient(frozen, slots, dy) == [None] * len(slots)
    unused = [slot for slot in slots if not any(slot is weight for weight in weights)]
    assert not any(np.any(gradient) for gradient in tape.gradient(fast, unused, dy))


@pytest.mark.parametrize("shape", [(2, 1, 1, 8), (5, 2, 3, 3), (4, 4, 4, 32), (2, 9, 16, 20)])
@pytest.mark.parametrize(("size", "dilation"), [(3, 2), (5, 1), (5, 2)])
def test_depthwise_gradients_hold_on_maps_smaller_than_the_kernel(size, dilation, shape):
    x, kernel, dy = normal(*shape), normal(size, size, shape[-1], 1), normal(*shape) ** 2

    @tf.function
    def gradients(x, kernel):
        return tf.gradients(depthwise_conv(x, kernel, 1, dilation), [x, kernel], tf.constant(dy))

    dx, dkernel = gradients(x, kernel)
    expected = np.einsum(
        "ijnhwc,ijc->nhwc", reference.windows(dy, size, 1, dilation), kernel[::-1, ::-1, :, 0]
    )
    np.testing.assert_allclose(dx, expected, atol=1e-4)
    expected = np.einsum("ijnhwc,nhwc->ijc", reference.windows(x, size, 1, dilation), dy)
    np.testing.assert_allclose(dkernel[..., 0], expected, atol=1e-3)


def test_only_the_chosen_operation_runs(monkeypatch):
    picky = Operation(lambda layers, x, stride: tf.debugging.check_numerics(x, "it ran"), pooling=True)
    monkeypatch.setitem(OPERATIONS, "picky", picky)
    edge, x = Edge(["skip_connect", "picky"], [4]), tf.fill([1, 4, 4, 4], np.inf)
    row = tf.zeros(sum(slot.size for slot in edge.slots(4)))
    np.testing.assert_array_equal(edge(x, tf.constant(0), row, 1), x)
    with pytest.raises(tf.errors.OpError, match="it ran"):
        edge(x, tf.constant(1), row, 1)
