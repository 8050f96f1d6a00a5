import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from components.adaptation.supervised import Supervised
from components.data.augment import Augmentation
from components.training.losses import class_loss
from components.training.network import Network
from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem
from components.training.trainer import Start, Trainer
from models.weights import by_name
from tests.components.domains import TINY_CELL, dataset

OPTIONS = RetrainOptions(cells=2, channels=4, batch_size=8, steps=10, adaptation="none", optimizer="muon")


@pytest.fixture(scope="module")
def problem(tmp_path_factory):
    return RetrainProblem.make(OPTIONS, dataset(tmp_path_factory.mktemp("data")))


def trainer(problem, start):
    network = Network(TINY_CELL, problem.spec, Augmentation("none", 8))
    return Trainer(network, [Supervised(problem)], start, problem, OPTIONS, tf.distribute.get_strategy())


def weights(task):
    return {name: part.numpy() for name, part in by_name(task.network.layers.weights, task.weights).items()}


def test_a_training_starts_from_named_weights_and_leaves_the_frozen_ones(problem):
    kernel = np.random.default_rng(0).normal(size=(3, 3, 6, 12)).astype(np.float32)
    task = trainer(problem, Start(0, {"stem.conv_0.kernel": kernel}, frozen=("stem.", "cell_0.")))
    before = weights(task)
    np.testing.assert_array_equal(before["stem.conv_0.kernel"], kernel)
    for step in range(3):
        task.step(task.prepare(step))
    moved = {name.split(".")[0] for name, value in weights(task).items() if (value != before[name]).any()}
    assert moved == {"cell_1", "head", "auxiliary"}


def test_a_weight_keeps_its_name_when_other_parts_come_and_go(problem):
    specs = problem.spec, dataclasses.replace(problem.spec, cells=3, reductions=(0, 1), auxiliary_width=0)
    small, large = ({w.name: w.shape for w in Network(TINY_CELL, s, None).layers.weights} for s in specs)
    kept = {name: shape for name, shape in small.items() if name.startswith(("stem", "cell", "head"))}
    assert "cell_1.edge_1.separable_0.depthwise_kernel" in kept
    assert kept.items() < large.items()


def test_a_starting_weight_that_does_not_fit_is_named(problem):
    with pytest.raises(ValueError, match=r"head\.dense_0\.bias"):
        trainer(problem, Start(0, {"head.dense_0.bias": np.zeros(9)}))


def test_the_loss_takes_soft_labels_and_passes_over_rows_of_zeros():
    logits, soft = (
        tf.math.log([[0.5, 0.5], [0.2, 0.8], [0.1, 0.9]]),
        tf.constant([[1, 0], [0.25, 0.75], [0, 0]]),
    )
    expected = -np.log(0.5) - 0.25 * np.log(0.2) - 0.75 * np.log(0.8)
    assert float(class_loss(logits, soft, tf.ones(3))) == pytest.approx(expected)
