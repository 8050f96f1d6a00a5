"""What a GPU would be given, checked without one."""

import dataclasses
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels

from components.core.files import write_json
from components.data.resized import Resized
from components.data.teacher import Teacher
from components.spaces.cells.retrained import RetrainedSearch
from components.spaces.cells.task import Search
from components.training import distribute
from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem
from components.training.search_options import SearchOptions
from components.training.trainer import Trainer
from models import PUBLISHED, backbones, device
from models.spec import Cells, ModelSpec
from tests.components.domains import TINY_CELL, dataset, state, stripes
from tests.components.training.scratch import feed_of, from_scratch
from tests.models.pretrained import write_mobilenet, write_resnet

SMALL = {"cells": 2, "reductions": "1", "channels": 4, "batch_size": 8, "steps": 10}
SEARCH = SearchOptions(**SMALL, nodes=1, warmup=0, method="adaptnas_s")
RETRAIN = RetrainOptions(**SMALL, survey=0)
ONE = tf.distribute.get_strategy()
TASKS = {
    "the paper's search": lambda data: Search(SEARCH, data, 0, ONE),
    "a short search on smaller images": lambda data: RetrainedSearch(
        dataclasses.replace(SEARCH, image_size=8, relaxation="softmax", operations="skip_connect,conv_3x3"),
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
        "float16",
    ),
    "adaptation": lambda data: from_scratch(
        TINY_CELL, dataclasses.replace(RETRAIN, optimizer="muon"), data, 0, ONE
    ),
    "dann": lambda data: from_scratch(
        TINY_CELL, dataclasses.replace(RETRAIN, adaptation="dann"), data, 0, ONE
    ),
    "a student of the teacher": lambda data: student(data, write_resnet, 1, Cells(TINY_CELL, 2, 4)),
    "fine-tuning": lambda data: student(data, write_mobilenet, 0, None),
}


def student(data, write, trainable_from, cells):
    (folder := data.folder / f"teach{trainable_from}").mkdir()
    write_json(folder / "summary.json", {"classes": data.classes})
    np.save(folder / "soft_labels.npy", np.ones((100, 2)))
    spec = ModelSpec(12, backbones.load(write(folder / "net")), 1 if cells else 4, trainable_from, cells)
    problem = RetrainProblem.make(RETRAIN, data, Teacher(folder))
    assert problem.adaptation == "distillation"
    return Trainer(spec, RETRAIN, data, 0, ONE, problem=problem, feed=feed_of(spec, RETRAIN, data, folder))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return dataset(
        tmp_path_factory.mktemp("data"), stripes(100, size=12), stripes(100, 1, size=12), labeled=0
    )


def nodes_of(task):
    inputs = task.prepare(5)
    steps = (
        {"": (task._step, inputs)}
        if isinstance(task, Trainer)
        else {k: (task._steps[k], inputs[k]) for k in inputs}
    )
    for step, arguments in steps.values():
        graph = step.get_concrete_function(*arguments).graph.as_graph_def()
        yield from graph.node
        for function in graph.library.function:
            yield from function.node_def


def runs_on_a_gpu(node):
    def fits(constraint):
        given = node.attr[constraint.name]
        return set(given.list.type or [given.type]) - {0} <= set(constraint.allowed_values.list.type)

    found = kernels.get_registered_kernels_for_op(node.op).kernel
    return any(each.device_type in ("GPU", "DEFAULT") and all(map(fits, each.constraint)) for each in found)


@pytest.mark.slow
@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this build registers no GPU kernels")
@pytest.mark.parametrize("name", TASKS)
def test_every_op_of_a_step_has_a_gpu_kernel_and_none_scatters(data, name, monkeypatch):
    monkeypatch.setattr(device, "on_gpu", lambda: True)
    nodes = list(nodes_of(TASKS[name](data)))
    assert len(nodes) > 300
    assert {(node.op, node.attr["T"].type) for node in nodes if not runs_on_a_gpu(node)} == set()
    assert not [node.op for node in nodes if "Scatter" in node.op or "Segment" in node.op]
    kept = [node.attr["Toutput_types"].list.type for node in nodes if node.op == "OptionalFromValue"]
    assert not any(tf.as_dtype(each).is_integer for types in kept for each in types)  # a GPU would wait
    assert not runs_on_a_gpu(tf.compat.v1.NodeDef(op="ScaleAndTranslate"))


@pytest.mark.slow
def test_the_gpus_arrangement_takes_the_cpus_steps(data, monkeypatch):
    found = []
    for on_gpu in (False, True):
        monkeypatch.setattr(device, "on_gpu", lambda on_gpu=on_gpu: on_gpu)
        task = Search(SEARCH, data, 0, ONE)
        task.step(task.prepare(0))
        found.append(state(task)[1 : 2 + 2 * SEARCH.cells])
    for plain, tuned in zip(*found, strict=True):
        np.testing.assert_allclose(plain, tuned, atol=1e-4)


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
