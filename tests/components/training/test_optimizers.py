import numpy as np
import pytest
import tensorflow as tf

from components.training.optimizers import Adam, Sgd, learning_rate


@pytest.mark.parametrize("nesterov", [False, True])
def test_sgd_clips_then_decays_then_adds_momentum(nesterov):
    weight, expected, speed = tf.Variable([1.0, -2.0]), np.array([1.0, -2.0]), 0
    sgd = Sgd([weight], nesterov)
    for gradient, clipped in (([30.0, 40.0], [3.0, 4.0]), ([0.1, 0.2], [0.1, 0.2])):
        assert float(sgd.apply([tf.constant(gradient)], 0.1, 0.01)) == pytest.approx(np.linalg.norm(gradient))
        step = clipped + 0.01 * expected
        speed = 0.9 * speed + step
        expected = expected - 0.1 * (step + 0.9 * speed if nesterov else speed)
        np.testing.assert_allclose(weight, expected, rtol=1e-6)


def test_adam_follows_its_definition():
    weight, expected, mean, square = tf.Variable([1.0, -2.0]), np.array([1.0, -2.0]), 0, 0
    adam = Adam(weight)
    for step, gradient in enumerate(([0.3, -0.1], [-0.2, 0.5], [0.1, 0.1]), 1):
        adam.apply(tf.constant(gradient), 0.1, 0.01)
        gradient = gradient + 0.01 * expected
        mean, square = 0.5 * mean + 0.5 * gradient, 0.999 * square + 0.001 * gradient**2
        expected = expected - 0.1 * mean / (1 - 0.5**step) / np.sqrt(square / (1 - 0.999**step))
        np.testing.assert_allclose(weight, expected, rtol=1e-4)


def test_float16_skips_an_overflow_and_halves_the_scale():
    weight = tf.Variable([1.0])
    sgd = Sgd([weight], dtype="float16")
    assert sgd.apply([tf.constant([np.inf])], 0.1, 0.5) == 0
    assert (weight[0], sgd.scale) == (1, 2**14)
    sgd.apply([tf.constant([2.0**14])], 0.1, 0.0)
    np.testing.assert_allclose(weight, [0.9])
    sgd.scale.assign(1)
    assert not np.isfinite(sgd.apply([tf.constant([np.nan])], 0.1, 0.0))


def test_schedules():
    assert [learning_rate(step, 4, 2.0, "linear") for step in range(4)] == [2, 1.5, 1, 0.5]
    assert learning_rate(50, 100, 0.025, end=0.001) == pytest.approx(0.013)
    assert learning_rate(0, 100, 1.0, warmup=0.1) == pytest.approx(0.1)
