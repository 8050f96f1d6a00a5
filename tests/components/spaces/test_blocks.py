import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from components import spaces
from components.core.records import Architecture, ScoredPath
from components.core.stage import Context, Settings
from components.spaces.blocks.supernet import Supernet
from components.training import feeds, loop, retraining
from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem
from components.training.search_options import SearchOptions
from components.training.trainer import Trainer
from components.tune import stage
from models import backbones
from models.build import build_prefix
from models.spec import ModelSpec, Prefix
from models.unfolded import Unfolded, recentered
from tests.components.domains import dataset, stripes
from tests.components.selection.test_judge import blind_teacher
from tests.models.pretrained import write_mobilenet, write_resnet

WRITERS = [
    lambda folder: write_mobilenet(folder, "mobilenetv4_conv_small", blocks=2),
    lambda folder: write_mobilenet(folder, blocks=2),
    lambda folder: write_mobilenet(folder, "efficientnet_b0", blocks=2),
    lambda folder: write_resnet(folder, blocks=2),
]
IMAGES = np.random.default_rng(0).integers(256, size=(8, 64, 64, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    def large(images, labels):
        return images.repeat(8, 1).repeat(8, 2), labels

    source, (images, labels) = large(*stripes(100)), large(*stripes(100, seed=1))
    found = dataset(tmp_path_factory.mktemp("data"), source, (images // 4 + 150, labels))
    found.at = lambda size: found  # these arrays have no originals
    return found


def pooled(network, tensors, **more):
    return Unfolded(network, tensors, IMAGES, range(4), **more).maps[-1].numpy().mean((1, 2))


@pytest.mark.parametrize("write", WRITERS)
def test_recentered_it_computes_with_the_batchs_statistics_what_it_was_trained_to(tmp_path, write):
    network = backbones.load(write(tmp_path))
    trained = build_prefix(Prefix.whole(network, 64))(IMAGES)
    np.testing.assert_allclose(pooled(network, recentered(network, IMAGES)), trained, rtol=1e-3, atol=1e-3)
    assert not np.allclose(pooled(network, network.tensors()), trained, atol=0.1)


@pytest.mark.parametrize("write", WRITERS)
def test_a_closed_gate_is_a_block_that_is_left_out(tmp_path, write):
    network = backbones.load(write(tmp_path))
    blocks, tensors = list(network.optional_blocks)[1::2], network.tensors()
    gated, without = pooled(network, tensors, gates=dict.fromkeys(blocks, 0.0)), network.without(blocks)
    np.testing.assert_allclose(gated, pooled(without, tensors), atol=1e-4)
    assert not np.allclose(gated, pooled(network, tensors), atol=1e-2)
    assert without.multiply_adds(64, 0, 4) < network.multiply_adds(64, 0, 4)
    with pytest.raises(ValueError, match="`skipped` must name"):
        network.without([blocks[0][:-1] + "0"])


def task_for(data, spec, folder, **changes):
    options = RetrainOptions(
        batch_size=16, steps=30, learning_rate=0.1, augmentation="none", **changes
    ).suited_to(spec, data)
    feed = feeds.backbone_feed(options, data, spec.size, folder)
    task = Trainer(spec, options, data, 0, tf.distribute.get_strategy(), feed=feed)
    retraining.start(task)
    return task


def test_a_sub_network_ships_as_it_trained_with_the_targets_statistics(data, tmp_path):
    network = backbones.load(WRITERS[0](tmp_path))
    task = task_for(data, ModelSpec(64, network.without(["blocks.1.1"]), 3), tmp_path)
    loop.train(task, "test", None)
    model, images = task.inference.model(), data.subset("target", "train").take()
    logits, _ = task.network.clean_pass(list(map(tf.identity, task.weights)), tf.constant(images))
    np.testing.assert_allclose(model(images), tf.nn.softmax(logits), atol=0.05)
    names = " ".join(layer.name for layer in model.layers)
    assert "blocks.2.1" in names and not any(x in names for x in ("blocks.1.1", "blocks.3", "exit"))
    test = data.subset("target", "test")
    assert (model(test.take()).numpy().argmax(1) == test.labels).mean() > 0.9


@pytest.mark.parametrize("off", [{"cutout": 0.0}, {"auxiliary_weight": 0.0}])
def test_cutout_and_the_auxiliary_heads_reach_the_backbone(data, tmp_path, off):
    spec, found = ModelSpec(64, backbones.load(write_resnet(tmp_path)), 4), []
    for changes in ({}, off):
        task = task_for(data, spec, tmp_path, **changes)
        task.step(task.prepare(5))
        found.append(task.weights[1].numpy())
    assert (found[0] != found[1]).mean() > 0.05


def supernet(data, folder, **search):
    network, search = backbones.load(WRITERS[0](folder)), SearchOptions(batch_size=8, steps=6, **search)
    options, teacher = search.as_retraining(data), blind_teacher(data)
    problem = RetrainProblem.make(options, data, teacher)
    problem = dataclasses.replace(
        problem, target=dataclasses.replace(problem.target, labels=-np.ones(60, np.int32))
    )
    sized = [feeds.backbone_feed(options, data, size, folder) for size in (32, 64)]
    given = {"spec": ModelSpec(64, network, 4), "options": options, "data": data, "problem": problem}
    retraining.start(task := Supernet(sized, search, **given, seed=0, strategy=tf.distribute.get_strategy()))
    return task


def test_a_supernets_steps_take_other_paths_and_the_discriminator_moves_its_backbone(data, tmp_path):
    task = supernet(data, tmp_path, gamma=10.0)
    steps = [task.prepare(step)[0][0] for step in range(6)]
    assert {each["target"]["inputs"].shape[1] for each in steps} == {32, 64}
    assert len({each["target"]["path_scales"].numpy().tobytes() for each in steps}) > 1
    assert not task.problem.joint

    def moved(reversal):
        task.restart(task.options)
        inputs, common = task.prepare(5)
        metrics = task.step((inputs, common | {"reversal": tf.constant(reversal)}))
        assert metrics["discriminator_accuracy"][1] == 16
        return task.weights[1].numpy()

    assert (moved(0.0) != moved(1.0)).any()
    answers = dict(task.answers(data.subset("target", "validation")))
    assert {(each.size, each.cut) for each in answers} == {
        (size, cut) for size in (32, 64) for cut in (2, 3, 4)
    }
    assert any(each.backbone.skipped for each in answers)


def test_derive_takes_the_best_path_at_each_cost_and_the_best_of_all_first():
    costs, losses = (1, 1.2, 10, 11, 100, 90), (0.5, 0.4, 0.3, 0.35, 0.2, 0.1)
    paths = [
        ScoredPath({"size": at}, cost, 1, loss)
        for at, (cost, loss) in enumerate(zip(costs, losses, strict=True))
    ]
    assert [each["size"] for each in spaces.derive(Architecture(paths=paths), 2, 2, 0)] == [5, 2, 1]
    assert [each["size"] for each in spaces.derive(Architecture(paths=paths), 2, 0, 0)] == [5]
    assert spaces.derive(Architecture(paths=[]), 2, None, 0) == []


def test_a_narrow_shortcut_with_a_stride_has_a_gradient_at_full_size(tmp_path):
    network = backbones.load(write_resnet(tmp_path))
    tensors = {name: tf.constant(x) for name, x in network.tensors().items()}
    kernel, images = tensors["layer2.0.downsample.0.weight"], IMAGES.repeat(4, 1).repeat(4, 2)[:, :224, :224]
    step = tf.function(
        lambda x: tf.gradients(
            Unfolded(network, tensors | x, images, range(2)).maps[-1] ** 2, x["layer2.0.downsample.0.weight"]
        )
    )
    assert np.abs(step({"layer2.0.downsample.0.weight": kernel})).max() > 0


def test_images_whose_labels_the_supernet_learned_do_not_judge(data, tmp_path):
    problem = RetrainProblem.make(RetrainOptions(), data)
    context = Context(Settings({}), tmp_path, {"ingest": data.folder, "search": tmp_path})
    every = stage._judge(context, problem).images.rows
    np.save(tmp_path / spaces.LEARNED, data.ids("target")[every[-3:]])
    assert stage._judge(context, problem).images.rows.tolist() == every[:-3].tolist()
