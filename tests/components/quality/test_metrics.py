import keras
import numpy as np
import pytest
from keras import layers
from scipy.stats import binomtest

from components.quality.metrics import Predictions, wilson_interval
from models.cost import multiply_adds, parameters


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
    assert parameters(model) == 112 + 8 + 124 + 14


def test_frozen_and_nested_layers_count():
    inner = keras.Sequential(
        [keras.Input((4, 4, 3)), keras.layers.Conv2D(2, 3), keras.layers.BatchNormalization()]
    )
    inner.trainable = False
    model = keras.Sequential([keras.Input((4, 4, 3)), inner, keras.layers.Flatten(), keras.layers.Dense(5)])
    assert parameters(model) == 56 + 4 + 45
    assert multiply_adds(model) == 54 * 4 + 40


def test_balanced_accuracy_weighs_each_class_that_is_there_alike():
    labels, predicted = np.array([0, 0, 0, 2, -1]), np.array([0, 0, 0, 1, 1])
    score = Predictions(("a", "b", "c"), 3, labels, predicted, np.ones(5), np.arange(5), np.arange(5)).score()
    assert (score["accuracy"], score["balanced_accuracy"]) == (0.75, 0.5)
