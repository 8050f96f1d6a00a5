"""What a GPU would be given, checked without one."""

import dataclasses
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from components.core.files import write_json
from components.data.resized import Resized
from components.data.teacher import Teacher
from components.data.warping import warped
from components.features.batched import Batched
from components.spaces.blocks.supernet import Supernet
from components.spaces.cells.task import Search
from components.training import distribute
from components.training.feeds import backbone_feed
from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem
from components.training.search_options import SearchOptions
from components.training.trainer import Trainer
from models import PUBLISHED, backbones, device
from models.build import build_prefix
from models.spec import Cells, ModelSpec, Prefix
from tests.components.domains import TINY_CELL, dataset, state, stripes
from tests.components.training.scratch import feed_of, from_scratch
from tests.models.pretrained import write_mobilenet, write_resnet, write_transformer

SMALL = {"cells": 2, "reductions": "1", "channels": 4, "batch_size": 8, "steps": 10}
SEARCH = SearchOptions(**SMALL, nodes=2, warmup=0, method="adaptnas_s")
RETRAIN = RetrainOptions(**SMALL, survey=0)
ONE = tf.distribute.get_strategy()
TASKS = {
    "the paper's search": lambda data: Search(SEARCH, data, 0, ONE),
    "a short search on smaller images": lambda data: Search(
        dataclasses.replace(
            SEARCH,
            recipe="retraining",
            image_size=8,
            relaxation="softmax",
            operations="skip_connect,conv_3x3",
        ),
        Resized(data, 8, data.folder),
        0,
        ONE,
    ),
    "the paper's retraining": lambda data: from_scratch(
        PUBLISHED["darts_v2"],
        dataclasses.replace(RETRAIN, augmentation="resized_crop"),
        data,
        0,
        ONE,
    ),
    "adaptation": lambda data: from_scratch(
        TINY_CELL, dataclasses.replace(RETRAIN, optimizer="muon"), data, 0, ONE
    ),
    "dann": lambda data: from_scratch(
        TINY_CELL, dataclasses.replace(RETRAIN, adaptation="dann"), data, 0, ONE
    ),
    "a student of the teacher": lambda data: student(data, write_resnet, 1, Cells(TINY_CELL, 2, 4)),
    "fine-tuning": lambda data: student(data, write_resnet, 0, None),
    "a pretrained supernet": lambda data: student(data, write_mobilenet, 0, None, SEARCH),
}


def student(data, write, trainable_from, cells, search=None):
    folder = Path(tempfile.mkdtemp(dir=data.folder))
    write_json(folder / "summary.json", {"classes": data.classes})
    np.save(folder / "soft_labels.npy", np.tile([0.7, 0.3], (100, 1)))
    spec = ModelSpec(12, backbones.load(write(folder / "net")), 1 if cells else 4, trainable_from, cells)
    problem = RetrainProblem.make(RETRAIN, data, Teacher(folder))
    assert problem.adaptation == "distillation"
    if search:
        given = {"spec": spec, "options": RETRAIN, "data": data, "problem": problem}
        return Supernet([backbone_feed(RETRAIN, data, 12, folder)], search, **given, seed=0, strategy=ONE)
    return Trainer(spec, RETRAIN, data, 0, ONE, problem=problem, feed=feed_of(spec, RETRAIN, data, folder))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return dataset(
        tmp_path_factory.mktemp("data"), stripes(100, size=12), stripes(100, 1, size=12), labeled=0
    )


def stepped(task):
    before, metrics = state(task), task.step(task.prepare(5))
    return float(metrics["loss"][0]), np.concatenate(
        [np.ravel(a - b) for a, b in zip(state(task), before, strict=True)]
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", TASKS)
def test_a_step_compiles_whole_and_is_the_cpus(data, name, monkeypatch):
    loss, move = stepped(TASKS[name](data))
    monkeypatch.setattr(device, "on_gpu", lambda: True)
    compiled_loss, compiled_move = stepped(task := TASKS[name](data))
    assert compiled_loss == pytest.approx(loss, rel=1e-4)
    assert np.linalg.norm(compiled_move - move) < 0.02 * np.linalg.norm(move)
    step, inputs = (
        (task.update, task.prepare(5))
        if isinstance(task, Trainer)
        else (task._steps["weights"], task.prepare(5)["weights"])
    )
    assert_weights_are_arguments(step.__wrapped__.experimental_get_compiler_ir(*inputs)("stablehlo", "CPU:0"))


def assert_weights_are_arguments(program):
    """Long constants are written in hexadecimal. Those of the augmentation hold few different values."""
    for digits in re.findall(r'dense<"0x(\w+)"> : tensor<[\dx]+f32>', program):
        assert len(np.unique(np.frombuffer(bytes.fromhex(digits), np.float32))) < 50


def test_a_weight_in_a_constant_would_be_noticed():
    weight = np.random.default_rng(0).random(200, np.float32)
    program = tf.function(lambda x: x * weight, jit_compile=True).experimental_get_compiler_ir(tf.ones(200))
    with pytest.raises(AssertionError):
        assert_weights_are_arguments(program("stablehlo", "CPU:0"))


def test_the_teachers_pass_compiles_in_full_float32(tmp_path, monkeypatch):
    monkeypatch.setattr(device, "on_gpu", lambda: True)
    model = build_prefix(Prefix.whole(backbones.load(write_transformer(tmp_path)), 28))
    run, allowed = Batched(model)._run, []
    assert_weights_are_arguments(
        run.__wrapped__.experimental_get_compiler_ir(tf.zeros((32, 28, 28, 3), tf.uint8))(
            "stablehlo", "CPU:0"
        )
    )
    tf.config.experimental.enable_tensor_float_32_execution(True)
    Batched(
        lambda x, training: allowed.append(tf.config.experimental.tensor_float_32_execution_enabled()) or x
    )(np.zeros((1, 2, 2, 3)))
    assert allowed == [False]


@pytest.mark.parametrize("fill", ["CONSTANT", "NEAREST", "REFLECT"])
def test_the_gathers_warp_as_tensorflows_op_does(fill, monkeypatch):
    rng = np.random.default_rng(0)
    given = (
        tf.constant(rng.random((6, 9, 7, 3), np.float32)),
        np.pad(rng.uniform(-2, 2, (6, 6)), [(0, 0), (0, 2)]).astype(np.float32),
        [8, 5],
        fill,
    )
    expected = warped(*given)
    monkeypatch.setattr(device, "on_gpu", lambda: True)
    np.testing.assert_allclose(warped(*given), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("batch", "available", "used"), [(8, 4, 1), (32, 8, 2), (96, 8, 6), (96, 5, 4), (512, 8, 8)]
)
def test_a_batch_takes_the_gpus_that_it_can_feed(batch, available, used):
    assert distribute.gpus_for(batch, available) == used


@pytest.mark.slow
def test_a_process_can_train_on_two_devices_and_then_on_three():
    script = """
from components.core import runtime, shared_options
runtime.start_tensorflow(shared_options.RuntimeOptions(threads=1, cpu_replicas=3))
from components.training import distribute
for count in (2, 3):
    strategy = distribute._mirrored(tuple(f"CPU:{index}" for index in range(count)))
    step = distribute.compile_step(strategy, lambda x, common: {"sum": x * common})
    assert step([distribute.tf.ones(2)] * count, 2.0)["sum"][0] == 2 * count
"""
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[3], check=True, timeout=120)


def test_images_are_resized_once_and_with_antialiasing(data, tmp_path):
    train = Resized(data, 6, tmp_path).subset("source", "train")
    first = train.take([3, 0, 3])
    wanted = tf.image.resize(data.subset("source", "train").take([3, 0, 3]), [6, 6], antialias=True)
    np.testing.assert_allclose(first, wanted, atol=1.01)
    train.images._stored = None
    np.testing.assert_array_equal(train.take([0]), first[1:2])
    assert not list(tmp_path.iterdir())
