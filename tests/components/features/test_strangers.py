import dataclasses

import numpy as np
import pytest

from components.data.store import NO_LABEL, Subset
from components.data.teacher import NO_GROUP
from components.features import strangers
from components.features.labeling import Task


def task_with(others):
    """Five shifted classes of 40 images, and 20 more around `others`."""
    rng, labels = np.random.default_rng(0), np.arange(200) % 5
    looks, shift = np.eye(64)[:5] + 2 * np.eye(64)[-1], 0.5 * np.eye(64)[-2]
    clean = {"source": looks[labels], "target": np.vstack([looks[labels] + shift, [others] * 20])}
    embeddings = {domain: x + rng.normal(0, 0.05, x.shape) for domain, x in clean.items()}
    source = Subset(embeddings["source"], np.arange(200), labels, "source")
    target = Subset(embeddings["target"], np.arange(200 + 15), np.full(215, NO_LABEL), "target")
    return Task(source, target, 5, {"a": embeddings}, {"a": 1})


def answers(others):
    return np.eye(6)[np.r_[np.arange(200) % 5, [others] * 20]]


def test_a_class_that_the_source_lacks_is_one_group_and_another_fields_images_are_foreign():
    axis = np.eye(64)
    for others, foreign in ((axis[9] + 2 * axis[-1] + axis[-2] / 2, 0), (2 * axis[9], 1)):
        found = strangers.find(task_with(others), answers(0))
        assert (found[:200] == (NO_GROUP, 0)).all()
        assert (found[200:] == (found[200, 0], foreign)).all() and found[200, 0] != NO_GROUP


def test_a_group_that_is_all_the_target_has_of_a_class_is_that_class_with_other_looks():
    axis = np.eye(64)
    soft = answers(0)
    soft[:200:5] = np.eye(6)[1]
    assert (strangers.find(task_with(axis[9] + 2 * axis[-1] + axis[-2] / 2), soft) == (NO_GROUP, 0)).all()


def test_a_group_that_fits_a_described_class_is_known():
    assert (strangers.find(task_with(2 * np.eye(64)[9]), answers(5)) == (NO_GROUP, 0)).all()


@pytest.mark.parametrize("row", [203, 213])
def test_one_label_makes_a_group_known_even_outside_the_sample(row, monkeypatch):
    monkeypatch.setattr(strangers, "_MOST_IMAGES", 210)
    task = task_with(2 * np.eye(64)[9])
    target = dataclasses.replace(task.target, labels=np.where(np.arange(215) == row, 1, NO_LABEL))
    assert (strangers.find(dataclasses.replace(task, target=target), answers(0)) == (NO_GROUP, 0)).all()
