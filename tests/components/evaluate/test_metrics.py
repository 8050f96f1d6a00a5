import keras
import pytest
from keras import layers
from scipy.stats import binomtest

from components.evaluate.cost import multiply_adds, trainable_parameters
from components.evaluate.metrics import wilson_interval


@pytest.mark.parametrize(("correct", "count"), [(0, 1), (1, 1), (0, 9), (7, 9), (359, 359), (9000, 10_000)])
def test_the_interval_is_wilsons_and_holds_the_accuracy(correct, count):
    low, high = wilson_interval(correct, count)
    assert (low, high) == pytest.approx(binomtest(correct, count).proportion_ci(method="wilson"), abs=1e-6)
    assert 0 <= low <= correct / count <= high <= 1


def test_cost_of_a_network_worked_out_by_hand():
    model = keras.Sequential(
        [
            keras.Input((8, 8, 3)),
            layers.Conv2D(4, 3, strides=2, padding="same"),
            layers.BatchNormalization(),
            layers.SeparableConv2D(6, 5, padding="same", use_bias=False),
            layers.GlobalAveragePooling2D(),
            layers.Dense(2),
        ]
    )
    assert multiply_adds(model) == 16 * 108 + 16 * (100 + 24) + 12
    assert trainable_parameters(model) == 112 + 8 + 124 + 14
