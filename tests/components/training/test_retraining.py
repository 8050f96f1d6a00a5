import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from components.retrain import collapse
from components.spaces.cells.genotypes import chain
from components.training import loop
from components.training.objectives import self_training
from components.training.options import RetrainOptions
from models.cells.operations import COMPACT_SPACE
from pipeline.presets import PRESETS
from tests.components.data.samples import ingest
from tests.components.domains import TINY_CELL, dataset, state, stripes
from tests.components.training.scratch import from_scratch

OPTIONS = RetrainOptions(
    cells=2, channels=4, batch_size=16, steps=80, learning_rate=0.1, augmentation="none", survey=0
)


def retraining(data, dtype="float32", **changes):
    return from_scratch(
        TINY_CELL, dataclasses.replace(OPTIONS, **changes), data, 0, tf.distribute.get_strategy(), dtype
    )


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    images, labels = stripes(100, seed=1)
    return dataset(tmp_path_factory.mktemp("data"), target=(images // 4 + 190, labels), labeled=0)


@pytest.fixture(scope="module")
def task(data):
    return retraining(data)


def first_move(task, **changes):
    """One late step from the first weights. Without decay, that is the gradient times the learning rate."""
    task.restart(dataclasses.replace(OPTIONS, weight_decay=0, **changes))
    before = task.weights[0].numpy()
    task.step(task.prepare(60))
    return task.weights[0].numpy() - before


@pytest.mark.parametrize("off", [{"cutout": 0.0}, {"drop_path": 0.0}])
def test_a_regulariser_changes_the_gradient(task, off):
    move = first_move(task)
    np.testing.assert_array_equal(first_move(task), move)
    assert np.linalg.norm(first_move(task, **off) - move) > 0.05 * np.linalg.norm(move)


def test_the_auxiliary_head_changes_the_networks_gradient(task, data):
    without = first_move(retraining(data, auxiliary_weight=0.0))
    assert np.linalg.norm(first_move(task)[: len(without)] - without) > 0.05 * np.linalg.norm(without)


def test_a_target_of_other_classes_leaves_the_state_finite(tmp_path):
    task = retraining(dataset(tmp_path, target_classes=["mug", "bike"]), on="source")
    assert all(np.isfinite(value).all() for value in state(task))


def test_the_shipped_model_has_the_targets_statistics_and_no_auxiliary_head(task, data):
    task.restart(OPTIONS)
    loop.train(task, "test", None)
    model = task.inference.model()
    assert sum(np.prod(weight.shape) for weight in model.trainable_weights) < task.weights[0].shape[0]
    # The shipped statistics are the target's, so they agree with those of a batch of it.
    images = data.subset("target", "train").take()
    np.testing.assert_allclose(model(images), model(images, training=True), atol=0.05)


@pytest.mark.slow
def test_adapting_beats_the_source_alone_on_real_digits(tmp_path):
    data = ingest(tmp_path, "builtin:mnist5k", "builtin:optdigits", target_labels="none")
    options, accuracy = RetrainOptions.from_flags(PRESETS["demo"]), {}
    test = data.scoring_subset("target", "test")
    cell = chain(np.random.default_rng(0), 2, "conv_3x3", COMPACT_SPACE, 2)  # the kind that wins most races
    for way in ("none", "auto"):
        chosen = dataclasses.replace(options, adaptation=way)
        task = from_scratch(cell, chosen, data, 0, tf.distribute.get_strategy())
        loop.train(task, "test", None)
        task.inference.model()
        accuracy[way] = (task.inference.probabilities(test).argmax(-1) == test.labels).mean()
    assert accuracy["auto"] > accuracy["none"] + 0.05


def test_dann_trains_a_discriminator_and_reverses_its_gradient(data):
    dann = retraining(data, adaptation="dann")
    plain, reversed_ = first_move(dann, adaptation_strength=0.0), first_move(dann, adaptation_strength=10.0)
    assert np.any(plain[-257:])
    assert np.linalg.norm(reversed_ - plain) > 1e-3 * np.linalg.norm(plain)
    assert dann.step(dann.prepare(0))["discriminator_accuracy"][1] == 32


def test_float16_takes_nearly_the_same_step_and_ships_float32(task, data):
    half = retraining(data, "float16")
    half._blank[1] = np.float32(256)  # a scale that does not overflow at once
    move, expected = first_move(half), first_move(task)
    assert 0 < np.linalg.norm(move - expected) < 0.2 * np.linalg.norm(expected)
    assert all(value.dtype == np.float32 for value in state(half))
    assert {layer.compute_dtype for layer in half.inference.model().layers[1:]} == {"float32"}


def pseudo_labels(probabilities, shares, progress=0.0, allowed=(True, True)):
    balance = tf.constant(self_training.balance(progress))
    logits = tf.math.log(probabilities)
    return (
        self_training.pseudo_labels(
            logits, tf.constant(np.divide(allowed, sum(allowed)), "float32"), tf.Variable(shares), balance
        )
        .numpy()
        .tolist()
    )


GUESSES = [[0.999, 0.001], [0.95, 0.05], [0.8, 0.2], [0.6, 0.4], [0.4, 0.6]]


def test_early_on_a_frequent_class_must_be_surer_and_yields_its_doubtful_images():
    assert pseudo_labels(GUESSES, [0.5, 0.5]) == [0, 0, 0, -1, -1]
    assert pseudo_labels(GUESSES, [0.8, 0.2]) == [0, -1, 1, 1, 1]


def test_in_the_end_the_classes_of_an_uneven_target_are_left_uneven():
    assert pseudo_labels(GUESSES, [0.8, 0.2], progress=0.9) == [0, 0, 0, -1, -1]


def test_a_class_that_the_target_lacks_does_not_take_sure_images():
    assert pseudo_labels([[0.999, 0.001]], [1.0, 0.0]) == [0]


def test_a_class_that_is_not_allowed_is_never_named():
    assert pseudo_labels(GUESSES, [0.0, 1.0], allowed=(False, True)) == [1] * 5


def test_the_step_is_told_to_stop_balancing(task):
    first, last = (float(task.prepare(step)[1]["balance"]) for step in (0, OPTIONS.steps - 1))
    assert (first, last) == (2, 0)


def test_muon_takes_another_step_than_sgd_and_learns_the_target(task, data):
    muon = retraining(data, optimizer="muon")
    move = first_move(task)
    assert np.linalg.norm(first_move(muon) - move) > 0.5 * np.linalg.norm(move)
    muon.restart(OPTIONS)
    loop.train(muon, "test", None)
    muon.inference.model()
    test = data.scoring_subset("target", "test")
    assert (muon.inference.probabilities(test).argmax(-1) == test.labels).mean() == 1


@pytest.mark.parametrize(("present", "warned"), [((0, 1, 2), False), ((0,), True)])
def test_a_target_that_lacks_classes_shows_in_the_sources_accuracy(tmp_path, present, warned):
    images, labels = stripes(300, seed=1, classes=3)
    kept = np.isin(labels, present)
    data = dataset(tmp_path, stripes(150, classes=3), (images[kept], labels[kept]), labeled=0)
    task = retraining(data, adaptation="batch_norm")
    loop.train(task, "test", None)
    task.inference.model()
    own, shipped = task.inference.accuracies(task.problem.source, 64)
    assert own > 0.9
    assert bool(collapse.statistics_warnings(own, shipped)) == warned
