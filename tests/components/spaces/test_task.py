import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from components.core.errors import InputError
from components.core.records import Searched
from components.core.stage import Context, Settings
from components.search import STAGE
from components.spaces.cells.problem import SearchProblem
from components.spaces.cells.task import Search
from components.training import loop
from components.training.history import History
from components.training.search_options import SearchOptions
from tests.components.domains import dataset, set_state, state, stripes

OPTIONS = SearchOptions(
    cells=2,
    reductions="1",
    channels=4,
    nodes=1,
    operations="none,skip_connect,dil_conv_3x3",
    batch_size=8,
    steps=10,
    augmentation="none",
)


def search(data, **changes):
    return Search(dataclasses.replace(OPTIONS, **changes), data, 0, tf.distribute.get_strategy())


def numbered(first):
    """Images that carry their number in one pixel."""
    images, labels = stripes(100, first)
    images[:, 0, 0, 0] = first + np.arange(100)
    return images, labels


def batch_of(task, step, phase):
    return tf.nest.map_structure(np.asarray, task.prepare(step)[phase][0][0])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return dataset(tmp_path_factory.mktemp("data"), numbered(0), numbered(100))


@pytest.fixture(scope="module")
def shared(data):
    task = search(data)
    return task, state(task)


@pytest.fixture
def task(shared):
    set_state(*shared)
    return shared[0]


def test_operations_that_were_not_drawn_stay_untouched(task):
    banks = task.supernet.banks
    for step in range(4):  # from the second on, there is momentum to leak
        inputs, before = task.prepare(step), [bank.numpy() for bank in banks]
        drawn = np.argmax(task.supernet.architecture.numpy() + inputs["weights"][1]["noise"], -1)
        task.step(inputs)
        for bank, old, choices in zip(banks, before, drawn, strict=True):
            assert np.flatnonzero((bank.numpy() != old).any(1)).tolist() == [choices[0], 3 + choices[1]]


def test_weights_never_step_on_the_architectures_half(task, data):
    seen = {
        phase: {
            int(number) for step in range(10) for number in batch_of(task, step, phase)["images"][:, 0, 0, 0]
        }
        for phase in ("weights", "architecture")
    }
    training = {*data.subset("source", "train").rows, *(100 + data.subset("target", "train").rows)}
    assert seen["weights"].isdisjoint(seen["architecture"])
    assert seen["weights"] | seen["architecture"] == training
    weights = 1 + len(task.supernet.banks)
    for phase, expected in (
        ("weights", [False] + [True] * weights),
        ("architecture", [True] + [False] * weights),
    ):
        before = state(task)
        task.step({phase: task.prepare(5)[phase]})
        assert [(a != b).any() for a, b in zip(before, state(task), strict=True)][: 1 + weights] == expected


@pytest.mark.parametrize(("sees", "direction"), [(True, 1), (False, 0)], ids=["sees", "blind"])
def test_the_reversal_moves_the_architecture_against_the_discriminator_unless_told_not_to(
    data, sees, direction
):
    task, losses = (
        search(data, architecture_sees_domain=sees, relaxation="softmax", architecture_rate=0.01),
        [],
    )
    start, (batches, common) = state(task), task.prepare(3)["architecture"]
    domain_loss = tf.function(
        lambda: task.losses(batches[0], task.path(None, None), tf.constant(0.0), True)[1]
    )
    for reversal in (0.0, 1000.0):
        set_state(task, start)
        task.step({"architecture": (batches, common | {"reversal": tf.constant(reversal)})})
        losses.append(float(domain_loss()))
    assert np.sign(losses[1] - losses[0]) == direction


def test_the_first_distance_tells_unlike_domains_and_ignores_the_training(tmp_path, monkeypatch):
    def erase(task, title, context):
        task.supernet.set_weights([np.zeros_like(weights) for weights in task.supernet.get_weights()])
        return History()

    images, labels = stripes(200, seed=1)
    data = dataset(tmp_path / "data", stripes(200), (images // 8, labels))
    flags = dataclasses.replace(OPTIONS, standardize=False).hashed()
    monkeypatch.setattr(loop, "train", erase)
    STAGE.run(Context(Settings(flags), tmp_path, {"ingest": data.folder}))
    distance = Searched.read(tmp_path).distance
    assert distance["before"] > 1.8
    assert distance["after"] == 0


def test_beta_decay_pulls_on_every_logit_and_softmax_trains_every_operation(data):
    task = search(
        data, relaxation="softmax", method="source", beta_decay=1e4, architecture_rate=0.1, weight_decay=0
    )
    logits, bank = task.supernet.architecture.numpy(), task.supernet.banks[1].numpy()
    task.step(task.prepare(0))
    np.testing.assert_allclose(task.supernet.architecture.numpy() - logits, -0.1, atol=1e-3)
    # Without decay only a gradient moves a weight, and `none` has no use for its own.
    assert (task.supernet.banks[1].numpy() != bank).any(1).tolist() == [False, True, True] * 2


def test_a_rigged_task_picks_the_one_operation_that_solves_it(tmp_path):
    """Two dots lie four pixels apart, across or down. Only a dilated kernel spans both."""
    rng, labels = np.random.default_rng(0), np.arange(600) % 2
    images = np.zeros((600, 14, 14, 3))
    for image, label, (row, column) in zip(images, labels, rng.integers(4, 6, (600, 2)), strict=True):
        image[row + label * np.array([0, 4]), column + (1 - label) * np.array([0, 4])] = 255
    images = np.stack(
        [
            np.roll(image, shift, (0, 1))
            for image, shift in zip(images, rng.integers(-1, 2, (600, 2)), strict=True)
        ]
    )
    task = search(
        dataset(tmp_path, (images, labels), (images, labels)),
        method="source",
        cells=1,
        reductions="0",
        channels=4,
        operations="none,avg_pool_3x3,skip_connect,dil_conv_5x5",
        batch_size=16,
        steps=300,
        learning_rate=0.1,
        warmup=0.5,
        architecture_rate=0.05,
        architecture_decay=0.0,
    )
    loop.train(task, "test", None)
    probabilities = task.observe()["operations"]["reduce"]
    assert max(probabilities, key=probabilities.get) == "dil_conv_5x5"
    assert "dil_conv_5x5" in dict(task.supernet.genotype().reduce)


def test_alpha_weighs_the_domains_and_beta_divides_the_architectures_batch(data):
    task = search(data, alpha=0.8, beta=0.25, warmup=0.3)
    assert ["architecture" in task.prepare(step) for step in (2, 3)] == [False, True]
    for phase, count in (("weights", 8), ("architecture", 4)):
        batch = batch_of(task, 5, phase)
        source = batch["is_target"] == 0
        assert (len(source), source.sum()) == (16, count)
        np.testing.assert_array_equal(source, batch["images"][:, 0, 0, 0] < 100)
        assert [batch["class_weights"][each].sum() for each in (source, ~source)] == pytest.approx([0.8, 0.2])
        assert [batch["domain_weights"][each].sum() for each in (source, ~source)] == pytest.approx(
            [0.5, 0.5]
        )


@pytest.mark.parametrize(("schedule", "halfway"), [("cosine", 0.5), ("sigmoid", 0.98661)])
def test_the_reversal_rises_and_the_temperature_falls(data, schedule, halfway):
    task = search(data, gamma_schedule=schedule, steps=11)
    common = [task.prepare(step)["weights"][1] for step in (0, 5, 10)]
    assert [float(each["reversal"]) for each in common] == pytest.approx([0, halfway, 1], abs=1e-4)
    assert [float(each["temperature"]) for each in common] == pytest.approx([10, 5.05, 0.1])


@pytest.mark.parametrize(("rotations", "count"), [("rot1", 16), ("rot4", 64)])
def test_the_rotation_task_labels_each_image_with_its_turn(data, rotations, count):
    task = search(data, task="rotation", rotations=rotations, flip=True)
    batch = batch_of(task, 0, "weights")
    originals = {
        image.tobytes() for domain in ("source", "target") for image in data.subset(domain, "train").take()
    }
    upright = [
        np.rot90(image, -turns).tobytes()
        for image, turns in zip(batch["images"], batch["labels"], strict=True)
    ]
    assert (len(upright), len(set(upright)), set(batch["labels"])) == (count, 16, {0, 1, 2, 3})
    assert set(upright) <= originals
    assert not task.feed.flip


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        ({}, {}, ("adaptnas_c", "classes", 0.5, 60, 60)),
        ({"labeled": 0}, {}, ("adaptnas_s", "classes", 1, 60, 0)),
        ({}, {"method": "adaptnas_s"}, ("adaptnas_s", "classes", 1, 60, 0)),
        ({}, {"method": "source"}, ("source", "classes", 1, 60, 0)),
        ({}, {"method": "target", "target_per_class": 5}, ("target", "classes", 0, 0, 10)),
        ({"labeled": 0}, {"method": "adaptnas_c"}, ("adaptnas_c", "rot4", 0.5, 0, 0)),
        ({"target_classes": ["cat", "dog"]}, {}, ("adaptnas_c", "rot4", 0.5, 0, 0)),
    ],
)
def test_the_method_follows_the_labels(tmp_path, data, options, expected):
    problem = SearchProblem.make(SearchOptions(**options), dataset(tmp_path, **data), 0)
    assert (problem.method, problem.task, problem.alpha, *problem.labels.values()) == expected
    assert problem.adversarial == problem.method.startswith("adaptnas")


def test_a_search_on_the_target_needs_its_labels(tmp_path):
    with pytest.raises(InputError, match="--search_method=target needs target labels"):
        SearchProblem.make(SearchOptions(method="target"), dataset(tmp_path, labeled=0), 0)
