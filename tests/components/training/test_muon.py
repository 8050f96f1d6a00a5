import numpy as np
import pytest
import tensorflow as tf

from components.training.muon import KERNEL_RATE, Muon, orthogonalized
from components.training.optimizers import Sgd
from models.layers.weights import Weight, unpack

# Two kernels of one shape with others between them, a depthwise and a full one, a dense matrix and a bias.
LAYOUT = [
    Weight((1, 1, 8, 2), 8),
    Weight((3, 3, 4, 1), 9),
    Weight((2,)),
    Weight((1, 1, 8, 2), 8),
    Weight((3, 3, 2, 4), 18),
    Weight((4, 3), 4),
]
SIZE = sum(weight.size for weight in LAYOUT)


def random(seed):
    return np.random.default_rng(seed).normal(size=SIZE).astype(np.float32)


def move(make, gradient, decay=0.0):
    vector = tf.Variable(random(0))
    make(vector).apply([tf.constant(gradient)], 1.0, decay)
    return [part.numpy() for part in unpack(LAYOUT, random(0) - vector)]


def muon(vector):
    return Muon([vector], [LAYOUT])


def assert_evened_out(core):
    """`core` is a result in the basis of its input's singular vectors."""
    lengths = np.diag(core)
    np.testing.assert_allclose(core, np.diag(lengths), atol=1e-3)
    assert 0.65 < lengths.min() <= lengths.max() < 1.25


@pytest.mark.parametrize("shape", [(12, 12), (4, 25), (25, 4), (1, 9)])
@pytest.mark.parametrize("size", [1e-4, 1.0, 1e4])
def test_orthogonalizing_keeps_the_directions_and_evens_out_their_lengths(shape, size):
    left, _, right = np.linalg.svd(np.random.default_rng(0).normal(size=(3, *shape)), full_matrices=False)
    matrices = size * (left * np.geomspace(1, 0.02, min(shape))) @ right
    result = orthogonalized(tf.constant(matrices, tf.float32)).numpy()
    for core in left.transpose(0, 2, 1) @ result @ right.transpose(0, 2, 1):
        assert_evened_out(core)


@pytest.mark.parametrize("nesterov", [False, True])
def test_each_kernel_moves_along_its_own_gradient_by_a_set_length_and_the_rest_as_with_sgd(nesterov):
    gradient = 0.01 * random(1)
    moves = move(lambda vector: Muon([vector], [LAYOUT], nesterov), gradient)
    plain = move(lambda vector: Sgd([vector], nesterov), gradient)
    for weight, ours, sgds in zip(LAYOUT, moves, plain, strict=True):
        if len(weight.shape) < 4:
            np.testing.assert_array_equal(ours, sgds)
            continue
        left, _, right = np.linalg.svd(sgds.reshape(weight.fan_in, -1), full_matrices=False)
        length = KERNEL_RATE * np.sqrt(len(left) / len(right))
        assert_evened_out(left.T @ ours.reshape(weight.fan_in, -1) @ right.T / length)


def test_without_a_gradient_or_decay_nothing_moves():
    assert not any(part.any() for part in move(muon, np.zeros(SIZE, np.float32)))


def test_decay_shrinks_a_kernel_as_fast_as_it_does_under_sgd():
    gradient, decay = 0.3 * random(1), 1e-4
    shrinking = move(muon, gradient, decay)[0] - move(muon, gradient)[0]
    start = random(0)[: shrinking.size]
    assert shrinking.ravel() @ start / (start @ start) == pytest.approx(10 * decay, rel=0.3)


def test_an_overflow_in_float16_changes_no_weight():
    overflow = np.full(SIZE, np.inf, np.float32)
    assert not any(part.any() for part in move(lambda v: Muon([v], [LAYOUT], dtype="float16"), overflow, 0.1))
