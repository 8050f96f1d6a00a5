import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from components.data.augment import Augmentation
from components.data.batches import evened
from components.data.store import Subset
from components.training import loop
from components.training.objectives import anchored
from components.training.options import RetrainOptions
from tests.components.domains import TINY_CELL, dataset, set_state, state, stripes
from tests.components.training.scratch import from_scratch

OPTIONS = RetrainOptions(
    cells=2, channels=4, batch_size=16, steps=100, survey=0.6, learning_rate=0.1, augmentation="none"
)


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    """The source has three classes, and the target only the last two."""
    images, labels = stripes(300, seed=1, classes=3)
    target = images[labels > 0], labels[labels > 0]
    data = dataset(tmp_path_factory.mktemp("data"), stripes(150, classes=3), target, labeled=0)
    return from_scratch(TINY_CELL, OPTIONS, data, 0, tf.distribute.get_strategy()), data


def test_a_target_that_lacks_a_class_keeps_the_others_apart(task):
    task, data = task
    task.restart(OPTIONS)
    curves = loop.train(task, "test", None).curves.lines
    task.inference.model()
    test = data.scoring_subset("target", "test")
    assert (task.inference.probabilities(test).argmax(-1) == test.labels).all()
    np.testing.assert_allclose(task.variables[1].numpy(), [0, 0.5, 0.5], atol=0.05)
    assert ["pseudo_label_share" in line for line in curves] == [line["step"] > 60 for line in curves]
    assert not any("target_accuracy" in line for line in curves)


def test_the_survey_is_part_of_the_state_that_a_resume_restores(task):
    task, _ = task
    task.restart(OPTIONS)
    for step in range(60):
        task.step(task.prepare(step))
    saved = state(task)
    task.step(task.prepare(60))
    expected = state(task)
    task.restart(OPTIONS)
    set_state(task, saved)
    task.step(task.prepare(60))
    assert saved[2] > 0  # the pull
    np.testing.assert_equal(state(task), expected)


@pytest.mark.parametrize(
    ("found", "labeled", "wanted", "pull"),
    [
        ([0.3, 0.3, 0.25, 0.15], [], [0.25] * 4, 3),
        ([0.7, 0.3, 0.0, 0.0], [], [0.7, 0.3, 0, 0], 1),
        ([0.7, 0.3, 0.0, 0.0], [2], [0.7 / 1.01, 0.3 / 1.01, 0.01 / 1.01, 0], 1),
        ([0.97, 0.03], [], [0.97, 0.03], 1),
    ],
)
def test_only_a_nearly_even_survey_is_evened_out(found, labeled, wanted, pull):
    shares, strength = anchored.anchor(np.array(found), np.isin(range(len(found)), labeled))
    np.testing.assert_allclose([*shares, strength], [*wanted, pull])


def test_a_survey_that_only_guesses_is_not_believed():
    found, labeled = np.array([0.9, 0.1, 0.0, 0.0]), np.zeros(4, bool)
    shares, strength = anchored.anchor(found, labeled, confidence=0.3)
    np.testing.assert_allclose([*shares, strength], [0.25] * 4 + [3])
    np.testing.assert_allclose(anchored.anchor(found, labeled, confidence=0.6)[0], found)


def test_an_overpredicted_class_loses_its_least_confident_images_and_a_rare_one_is_not_renamed():
    def labels(running):
        logits = tf.math.log([[0.98, 0.01, 0.01], [0.55, 0.44, 0.01], [0.4, 0.01, 0.59], [0.1, 0.01, 0.89]])
        wanted = tf.constant([0.5, 0.5, 0.0])
        return anchored.pseudo_labels(logits, wanted, tf.Variable(running), tf.constant(1.0)).numpy().tolist()

    assert labels([0.5, 0.5, 0.0]) == [0, -1, 0, -1]
    assert labels([0.8, 0.2, 0.0]) == [0, 1, 0, -1]


def test_symbols_are_printed_only_on_a_target_that_has_backgrounds():
    rng, feed = np.random.default_rng(0), Augmentation("strong", 8, printed=1.0)
    colored = rng.integers(256, size=(16, 1, 1, 3)) + np.zeros((16, 8, 8, 3))
    plain = np.pad(colored[:, 1:, 1:], [(0, 0), (1, 0), (1, 0), (0, 0)])  # objects that touch the border
    assert feed.draw(rng, 16, backdrops=colored)["backdrop"].any((1, 2, 3)).all()
    assert not feed.draw(rng, 16, backdrops=plain)["backdrop"].any()
    assert "backdrop" not in dataclasses.replace(feed, printed=None).draw(rng, 16, backdrops=colored)


@pytest.mark.parametrize(("power", "counts"), [(0, [80, 50, 4]), (0.5, [80, 50, 16]), (1, [80, 50, 80])])
def test_rare_classes_of_the_source_are_repeated(power, counts):
    labels = np.repeat([0, 1, 2], [80, 50, 4])
    subset = evened(Subset(labels, np.arange(len(labels)), labels), power)
    assert np.bincount(subset.take()).tolist() == counts
