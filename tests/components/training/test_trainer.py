import dataclasses
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

from components.core.records import Taught
from components.core.stage import Context, Settings
from components.data.teacher import Teacher
from components.features.cache import Cache
from components.features.features import Features
from components.training import loop
from components.training.losses import class_loss
from components.training.options import RetrainOptions
from components.training.probe import Probe
from components.training.problem import RetrainProblem
from components.training.retraining import start
from components.training.trainer import Trainer
from models import backbones
from models.build import backbone_weights, build
from models.spec import Cells, ModelSpec
from tests.components.domains import TINY_CELL, dataset, state, stripes
from tests.components.training.scratch import feed_of, from_scratch
from tests.models.pretrained import write_mobilenet, write_resnet, write_transformer

ONE = tf.distribute.get_strategy()
OPTIONS = RetrainOptions(cells=2, channels=4, batch_size=8, steps=10, adaptation="none", optimizer="muon")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return dataset(tmp_path_factory.mktemp("data"), stripes(100, size=28), stripes(100, 1, size=28))


def weights(task):
    return {name: part.numpy() for name, part in task.network.named(task.weights).items()}


def on_backbone(spec, data, folder, options=OPTIONS):
    return Trainer(spec, options, data, 0, ONE, feed=feed_of(spec, options, data, folder))


def test_a_training_starts_from_named_weights_and_names_one_that_does_not_fit(data):
    kernel = np.random.default_rng(0).normal(size=(3, 3, 6, 12)).astype(np.float32)
    task = from_scratch(TINY_CELL, OPTIONS, data, 0, ONE)
    task.restart(OPTIONS, {"stem.conv_0.kernel": kernel})
    np.testing.assert_array_equal(weights(task)["stem.conv_0.kernel"], kernel)
    with pytest.raises(ValueError, match=r"head\.dense_0\.bias"):
        task.restart(OPTIONS, {"head.dense_0.bias": np.zeros(9)})


def test_a_weight_keeps_its_name_when_other_parts_come_and_go(data):
    frame = RetrainProblem.make(OPTIONS, data).spec
    frames = {2: frame, 3: dataclasses.replace(frame, reductions=(0, 1), auxiliary_width=0)}
    built = (build(ModelSpec(28, cells=Cells(TINY_CELL, count, 4)), each) for count, each in frames.items())
    small, large = ({w.name: w.shape for w in each.layers.weights} for each in built)
    kept = {name: shape for name, shape in small.items() if name.startswith(("stem", "cell", "head"))}
    assert "cell_1.edge_1.separable_0.depthwise_kernel" in kept
    assert kept.items() < large.items()


@pytest.mark.parametrize(
    ("write", "cut", "first", "tuned"),
    [
        (write_mobilenet, 4, 3, ("blocks.5", "blocks.6")),
        (write_resnet, 1, 0, ("conv1", "layer1")),
        (write_transformer, 2, 1, ("encoder.layer.1", "layernorm")),
    ],
)
def test_the_model_ships_what_was_tuned(data, tmp_path, write, cut, first, tuned):
    spec = ModelSpec(28, backbones.load(write(tmp_path / "net")), cut, first)
    task = on_backbone(spec, data, tmp_path)
    start(task)
    for step in range(5):
        task.step(task.prepare(step))
    model, before = task.inference.model(), backbone_weights(build(spec, task.problem.spec).model)
    moved = {name for name, each in backbone_weights(model).items() if not np.array_equal(each, before[name])}
    assert moved and all(name.removeprefix("backbone.").startswith(tuned) for name in moved)
    test = data.subset("target", "test")
    np.testing.assert_allclose(model(test.take()), task.inference.probabilities(test), atol=0.02)


def test_fine_tuning_resumes_to_the_same_bits(data, tmp_path):
    spec = ModelSpec(28, backbones.load(write_resnet(tmp_path / "net")), 2, 1, Cells(TINY_CELL, 1, 4))
    task, step = on_backbone(spec, data, tmp_path), Trainer.step
    loop.train(task, "whole", None)
    expected, calls = state(task), iter(range(6))
    task.restart(OPTIONS)
    task.step = lambda inputs: (next(calls), step(task, inputs))[1]
    with pytest.raises(StopIteration):
        loop.train(task, "killed", context := Context(Settings({"checkpoint_seconds": 0}), tmp_path, {}))
    again = on_backbone(spec, data, tmp_path / "no cache")
    assert loop.train(again, "resumed", context).step == 10
    np.testing.assert_equal(state(again), expected)


@pytest.mark.parametrize("adaptation", ["none", "batch_norm", "self_training"])
def test_a_head_that_starts_as_a_probe_gives_the_probes_answers(tmp_path, adaptation):
    images, labels = stripes(200, 1, size=16, classes=3)
    data = dataset(tmp_path / "data", stripes(100, size=16, classes=3), (images // 2, labels), labeled=40)
    spec = ModelSpec.probe(backbones.load(write_resnet(tmp_path / "net")), 16, 1)
    task = on_backbone(
        spec, data, tmp_path, dataclasses.replace(OPTIONS, adaptation=adaptation, batch_size=60)
    )
    probe, test = (
        Probe.fit(task.problem, task.network.feed.features, OPTIONS),
        data.scoring_subset(task.problem.domain, "test"),
    )
    task.restart(task.options, probe.weights)
    np.testing.assert_allclose(task.inference.model()(test.take()), probe.probabilities(test), atol=0.03)
    assert len(set(probe.probabilities(test).argmax(1))) > 1
    if adaptation == "self_training":  # the one that learns from the target's labels
        assert (probe.probabilities(test).argmax(1) == test.labels).mean() > 0.9


def test_the_loss_takes_soft_labels_and_passes_over_rows_of_zeros():
    logits, soft = (
        tf.math.log([[0.5, 0.5], [0.2, 0.8], [0.1, 0.9]]),
        tf.constant([[1, 0], [0.25, 0.75], [0, 0]]),
    )
    expected = -np.log(0.5) - 0.25 * np.log(0.2) - 0.75 * np.log(0.8)
    assert float(class_loss(logits, soft, tf.ones(3))) == pytest.approx(expected)


def test_a_probe_weighs_the_teacher_by_the_strength_of_adaptation(tmp_path):
    data = dataset(tmp_path / "data", stripes(100, size=16), stripes(100, 1, size=16), labeled=0)
    target = data.scoring_subset("target", "train")
    wrong = np.eye(2)[1 - np.arange(100) % 2]
    teacher = mock.Mock(Teacher, summary=Taught(), soft_labels=lambda rows, classes: wrong[rows])
    teacher.of_no_class = lambda rows: rows < 0
    spec = ModelSpec.probe(backbones.load(write_resnet(tmp_path / "net")), 16, 1)
    features, right = Features(spec.prefix, data, Cache(tmp_path), 1), []
    for strength in (0, 10):
        options = RetrainOptions(cells=2, adaptation_strength=strength)
        probe = Probe.fit(RetrainProblem.make(options, data, teacher), features, options)
        right.append((probe.probabilities(target).argmax(1) == target.labels).mean())
    assert right == [1, 0]
