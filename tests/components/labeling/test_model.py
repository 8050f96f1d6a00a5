import dataclasses

import numpy as np
import pytest
from sklearn.preprocessing import normalize

from components.data.store import NO_CLASS, NO_LABEL, Subset
from components.labeling import model
from components.labeling.labeling import Labeling
from components.labeling.model import LabelModel
from tests.components.labeling.test_labeling import CLASSES, problem


def picked(found, truth, count):
    labels = np.full(len(truth), NO_LABEL)
    for _ in range(count // 10):
        soft = LabelModel.fit(found.opinions, labels)(found.opinions)
        chosen = model.picks(found.opinions, soft, found.distances, labels != NO_LABEL, 10)
        labels[chosen] = truth[chosen]
    return labels


def answers(found, labels):
    return LabelModel.fit(found.opinions, labels)(found.opinions).argmax(1)


@pytest.mark.parametrize("seed", range(3))
def test_ten_picked_labels_repair_two_classes_that_sure_teachers_have_swapped(seed):
    task, truth, _ = problem([50] * 6, seed, noise=0.1, members="ab")
    found, truth = Labeling(task), np.array([0, 2, 1, 3, 4, 5])[truth]
    assert np.mean(answers(found, picked(found, truth, 0)) == truth) < 0.7
    assert np.mean(answers(found, picked(found, truth, 10)) == truth) > 0.97


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("noise", [0.3, 0.5])
def test_true_labels_do_no_harm(noise, seed):
    task, truth, _ = problem([50] * 6, seed, noise=noise, members="ab")
    found = Labeling(task)
    before, *after = (np.mean(answers(found, picked(found, truth, x)) == truth) for x in (0, 10, 30))
    assert min(after) > before - 0.02


def test_a_foreign_cluster_is_asked_about_first_and_left_out_only_when_its_label_says_so():
    task, truth, _ = problem([50] * 6)
    rng, x = np.random.default_rng(1), task.embeddings["a"]
    x["target"] = np.vstack([x["target"], normalize(rng.normal(size=64) + rng.normal(0, 0.3, (15, 64)))])
    target = Subset(x["target"], np.arange(315), np.full(315, NO_LABEL), "target")
    found, truth = Labeling(dataclasses.replace(task, target=target)), np.append(truth, [NO_CLASS] * 15)
    assert model.picks(found.opinions, found.opinions.votes[:, 0], found.distances, truth > 9, 1)[0] >= 300
    assert CLASSES not in answers(found, target.labels)
    assert ((answers(found, picked(found, truth, 10)) == CLASSES) == (truth == NO_CLASS)).all()


def test_planted_wrong_labels_come_first():
    task, truth, _ = problem([50] * 6, members="ab")
    labels = np.where(np.arange(300) < 60, truth, NO_LABEL)
    labels[10:16] = (labels[10:16] + 1) % CLASSES
    crossed = LabelModel.fit(Labeling(task).opinions, labels).crossed
    assert set(model.suspects(crossed, labels[:60])[:6]) == set(range(10, 16))
    assert (crossed[10:16].argmax(1) == truth[10:16]).all()


def test_the_closed_form_leaves_each_label_out(monkeypatch):
    monkeypatch.setattr(model, "_WAYS", ((0, 1),))
    task, truth, _ = problem([5] * 6, noise=0.5)
    opinions = Labeling(task).opinions
    without = LabelModel.fit(opinions, np.append(NO_LABEL, truth[1:]))(opinions)[0]
    np.testing.assert_allclose(LabelModel.fit(opinions, truth).crossed[0], without, atol=1e-5)


def test_picks_are_distinct_and_end_with_the_images():
    found = Labeling(problem([2] * 6)[0])
    taken = np.arange(12) < 3
    assert sorted(model.picks(found.opinions, found.opinions.votes[:, 0], found.distances, taken, 50)) == [
        *range(3, 12)
    ]
