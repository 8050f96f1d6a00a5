import dataclasses
import tempfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from components.data.store import NO_LABEL, Subset, ranks
from components.features.committee import TUNED
from components.labeling import labeling, voting
from components.labeling.task import Task
from components.labeling.voting import Names
from components.teach import joining

CLASSES = 6


def problem(sizes, seed=0, shift=1, noise=0.15, members=("a",)):
    """Each member sees clusters on a sphere. The target is shifted, partly towards class 0."""
    rng, embeddings, centers = np.random.default_rng(seed), {}, {}
    labels = [rng.permutation(np.repeat(range(CLASSES), each)) for each in (40, sizes)]
    for key in members:
        centers[key] = own = normalize(rng.normal(size=(CLASSES, 64)))
        moved = shift * (0.6 * own[0] + 0.5 * normalize(rng.normal(size=(1, 64))))
        source, target = (own[each] + noise * rng.normal(size=(len(each), 64)) for each in labels)
        embeddings[key] = {"source": normalize(source), "target": normalize(target + moved)}
    source = Subset(labels[0], np.arange(len(labels[0])), labels[0], "source")
    target = Subset(labels[1], np.arange(len(labels[1])), np.full(len(labels[1]), NO_LABEL), "target")
    return Task(source, target, CLASSES, embeddings, dict.fromkeys(members, 1)), labels[1], centers


def soft(task, **changes):
    with tempfile.TemporaryDirectory() as scratch:
        labeling.write(file := Path(scratch, "soft.npy"), dataclasses.replace(task, **changes))
        return np.load(file)


def right(task, truth, **changes):
    return soft(task, **changes).argmax(1) == truth


def told(task, truth, where):
    return dataclasses.replace(task.target, labels=np.where(where, truth, NO_LABEL))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("sizes", "gain"),
    [
        ([50] * 6, 0.02),
        ([0, 0, 0, 50, 50, 50], -0.02),
        ([50, 50, 0, 0, 0, 0], -0.02),
        ([99, 63, 40, 25, 16, 10], -0.02),
    ],
)
def test_it_beats_a_linear_head_and_is_safe_on_uneven_targets(sizes, gain, seed):
    task, truth, _ = problem(sizes, seed)
    x = task.embeddings["a"]
    linear = LogisticRegression(C=10).fit(x["source"], task.source.labels).score(x["target"], truth)
    np.testing.assert_allclose(soft(task).sum(1), 1, rtol=1e-5)
    assert right(task, truth).mean() >= min(1, linear + gain)


def test_a_strong_shift_towards_one_class_is_not_taken_for_missing_classes():
    task, truth, _ = problem([50] * 6, shift=4)
    x = task.embeddings["a"]
    assert (
        np.mean(LogisticRegression(C=10).fit(x["source"], task.source.labels).predict(x["target"]) == 0) > 0.9
    )
    assert right(task, truth).mean() > 0.9


def test_a_committee_is_better_than_its_members_and_agrees_less_where_they_are_weak():
    task, truth, _ = problem([50] * 6, noise=0.5, members="abc")
    assert right(task, truth).mean() > 0.1 + max(right(task.alone(key), truth).mean() for key in "abc")
    assert labeling.agreement(task) < 0.6 < 0.9 < labeling.agreement(problem([50] * 6, members="abc")[0])
    assert labeling.agreement(task.alone("a")) is None


def test_names_are_trusted_as_far_as_they_classify_the_source():
    task, truth, centers = problem([50] * 6, noise=0.6)
    plain, apt, swapped = (
        right(task, truth, names=x).mean()
        for x in (None, Names("a", centers["a"] / 10), Names("a", centers["a"][::-1] / 10))
    )
    assert apt > plain == swapped


def test_a_name_stands_in_for_a_class_without_images_and_labels_do_too():
    task, truth, centers = problem([50] * 6)
    task = dataclasses.replace(task, source=task.source[task.source.labels != 5])
    assert not right(task, truth)[truth == 5].any()
    for found in (
        right(task, truth, names=Names("a", centers["a"] / 10)),
        right(task, truth, target=told(task, truth, ranks(truth) < 8)),
    ):
        assert found[truth == 5].mean() > 0.7 and found[truth != 5].mean() > 0.9


def test_images_that_a_dear_member_has_not_seen_gain_from_it_all_the_same():
    task, truth, _ = problem([150] * 6, members="ab")
    source, (one, other) = task.embeddings["a"]["source"], (task.source.labels == x for x in (1, 2))
    source[one], source[other] = source[other], source[one]  # the cheap member mixes up two classes
    task.embeddings["b"]["target"][600:] = task.embeddings["b"]["source"][200:] = np.nan
    found = right(task, truth, weights={"a": 1, "b": 2})
    assert found[600:].mean() > 0.9 > 0.7 > right(task.alone("a"), truth).mean()


def test_held_out_images_get_labels_and_change_no_other():
    task, truth, _ = problem([50] * 6)
    found = soft(task, target=task.target[:200])
    assert (found.argmax(1) == truth)[200:].mean() > 0.9
    task.embeddings["a"]["target"][200:] *= -1
    np.testing.assert_array_equal(soft(task, target=task.target[:200])[:200], found[:200])


def test_a_few_target_labels_are_kept_and_help_the_other_images():
    task, truth, _ = problem([50] * 6)
    truth = np.array([0, 2, 1, 3, 4, 5])[truth]  # in the target, two classes look like each other
    found = soft(task, target=told(task, truth, np.arange(len(truth)) < 60))
    np.testing.assert_array_equal(found[:60], np.eye(CLASSES)[truth[:60]])
    assert (found.argmax(1) == truth)[60:].mean() > right(task, truth)[60:].mean() + 0.2


def test_a_target_with_classes_of_its_own_is_labeled_by_its_labels_alone():
    task, truth, _ = problem([50] * 6)
    assert right(task, truth, source=task.source[:0], target=told(task, truth, ranks(truth) < 5)).mean() > 0.9


def test_images_beyond_the_anchors_are_labeled_as_well(monkeypatch):
    monkeypatch.setattr(labeling, "MOST_ANCHORS", 150)
    task, truth, _ = problem([200] * 6)
    assert right(task, truth)[150:].mean() > 0.9


@pytest.mark.parametrize("count", [1, 2, 6])
def test_a_target_of_very_few_images_is_labeled(count):
    task, _, _ = problem([1] * 6)
    x = task.embeddings["a"]
    x["target"] = x["source"][:count]
    target = Subset(x["target"], np.arange(count), np.full(count, NO_LABEL), "target")
    assert right(task, task.source.labels[:count], target=target).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_class_with_few_source_images_is_still_found(seed):
    task, truth, _ = problem([50] * 6, seed)
    scarce = task.source[(task.source.labels != 3) | (ranks(task.source.labels) < 3)]
    assert right(task, truth, source=scarce)[truth == 3].mean() > 0.8


@pytest.mark.parametrize(
    ("frozen", "tuned", "tried", "joins"),
    [(0.15, 0.1, False, False), (0.7, 0.1, True, True), (0.7, 3, True, False)],
)
def test_a_tuned_member_is_tried_where_the_others_are_weak_and_joins_if_it_is_no_worse(
    frozen, tuned, tried, joins
):
    task, calls = problem([50] * 6, noise=frozen, members="ab")[0], []

    def tune():
        calls.append(1)
        return problem([50] * 6, noise=tuned)[0].embeddings["a"]

    found = joining.joined(dataclasses.replace(task, source=task.source[60:]), task.source[:60], tune)
    assert (bool(calls), bool(found and TUNED in found.weights)) == (tried, joins)


def test_labels_find_the_member_to_trust():
    task, truth, _ = problem([50] * 6, noise=0.3, members="ab")
    task.embeddings["b"]["target"] = problem([50] * 6, noise=0.3, members="ab")[0].embeddings["b"]["target"][
        ::-1
    ]
    task, few = dataclasses.replace(task, weights={"a": 1, "b": 3}), ranks(truth) < 3
    best = right(task.alone("a"), truth)[~few].mean()
    assert (
        right(task, truth)[~few].mean()
        < 0.6
        < best - 0.1
        < right(task, truth, target=told(task, truth, few))[~few].mean()
    )


def test_a_class_whose_looks_have_changed_is_found_by_its_cluster(monkeypatch):
    task, truth, centers = problem([50] * 6, shift=0, noise=0.1)
    own, x = centers["a"], task.embeddings["a"]["target"]
    novel = normalize(np.random.default_rng(1).normal(size=(1, 64)))
    x[truth == 5] += 0.36 * (own[1] - 1.4 * own[5]) + 0.5 * novel
    found = right(task, truth).mean()
    monkeypatch.setattr(labeling, "_CLEAN", 0)
    assert found > 0.99 > right(task, truth).mean()


def test_each_source_loses_its_own_shift_whatever_its_mix_of_classes():
    sources, labels = np.repeat([0, 1], 200), np.repeat([0, 1, 0, 1], [160, 40, 40, 160])
    x = np.eye(4)[labels] + np.eye(4)[2 + sources]
    rest = x - voting.shifts(x, labels, sources)
    np.testing.assert_allclose(rest[:, :2], x[:, :2], atol=1e-9)
    assert np.ptp(rest[:, 2:], 0).max() < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_the_users_own_model_votes_as_far_as_labels_bear_it_out(seed):
    task, truth, _ = problem([50] * 6, seed, noise=0.45)
    each, target = np.eye(CLASSES), told(task, truth, ranks(truth) < 3)
    good, bad = (lambda rows, x=x: each[(truth[rows] + x) % CLASSES] for x in (0, 1))
    np.testing.assert_array_equal(soft(task, outsider=good), soft(task))
    alone = right(task, truth, target=target).mean()
    assert right(task, truth, target=target, outsider=good).mean() > alone + 0.1
    assert right(task, truth, target=target, outsider=bad).mean() > alone - 0.01
