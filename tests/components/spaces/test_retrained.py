import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from components.spaces.cells import latency
from components.spaces.cells.task import Search
from components.training import loop
from components.training.search_options import SearchOptions
from tests.components.domains import dataset

OPTIONS = SearchOptions(
    recipe="retraining",
    relaxation="softmax",
    cells=2,
    reductions="1",
    channels=4,
    nodes=1,
    operations="skip_connect,conv_3x3",
    batch_size=8,
    steps=60,
    learning_rate=0.05,
    architecture_rate=0.1,
    latency_weight=50.0,
    augmentation="none",
)


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    data = dataset(tmp_path_factory.mktemp("data"), labeled=0)
    search = Search(OPTIONS, data, 0, tf.distribute.get_strategy())
    search.latencies[:] = [9, 1]
    return search, loop.train(search, "search").curves.lines


def test_the_supernet_learns_the_targets_guessed_labels_after_a_survey(searched):
    search, lines = searched
    assert lines[-1]["source_accuracy"] > 0.9
    for step, taught in ((0, False), (59, True)):
        (batch,), common = search.prepare(step)["weights"]
        annotated = search._annotated(batch, common, "weights")
        assert bool(np.any(annotated["wanted"][8:].numpy().sum(1) * annotated["class_weights"][8:])) == taught


def test_the_latency_term_favors_the_faster_operation(searched):
    search, _ = searched
    assert search.supernet.genotype().operations == {"conv_3x3"}


def test_the_derived_cells_path_runs_its_edges_alone(tmp_path):
    search = Search(dataclasses.replace(OPTIONS, nodes=2), dataset(tmp_path), 0, tf.distribute.get_strategy())
    path = search.supernet.path_of(search.supernet.genotype())
    assert path.gates.numpy().sum((1, 2)).tolist() == [4, 4]
    images = tf.constant(np.random.default_rng(0).uniform(0, 255, (4, 8, 8, 3)), tf.float32)
    kept, whole = (
        search.supernet.forward(images, each)[0] for each in (path, dataclasses.replace(path, gates=None))
    )
    assert not np.allclose(kept, whole)
    assert min(latency.relative(search)) == 1
