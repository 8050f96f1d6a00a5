import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from components.data.store import NO_LABEL, Subset, ranks
from components.features import labeling

CLASSES = 6


def domains(sizes, seed=0):
    """Clusters on a sphere. The target is shifted, partly towards class 0."""
    rng = np.random.default_rng(seed)
    centers = normalize(rng.normal(size=(CLASSES, 64)))
    shift = 0.6 * centers[0] + 0.5 * normalize(rng.normal(size=(1, 64)))
    labels = [rng.permutation(np.repeat(range(CLASSES), each)) for each in (40, sizes)]
    source, target = (centers[each] + 0.15 * rng.normal(size=(len(each), 64)) for each in labels)
    return Subset(normalize(source), np.arange(len(source)), labels[0]), normalize(target + shift), labels[1]


def soft(source, target, rows=None, labels=None):
    rows = np.arange(len(target)) if rows is None else rows
    train = Subset(target, rows, np.full(len(rows), NO_LABEL) if labels is None else labels)
    return np.concatenate(list(labeling.soft_labels(source, train, CLASSES)))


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
    source, target, truth = domains(sizes, seed)
    linear = LogisticRegression(C=10).fit(source.images, source.labels).score(target, truth)
    found = soft(source, target)
    np.testing.assert_allclose(found.sum(1), 1, rtol=1e-5)
    assert (found.argmax(1) == truth).mean() >= linear + gain


def test_held_out_images_get_labels_and_change_no_other():
    source, target, truth = domains([50] * 6)
    other = np.concatenate([target[:200], -target[200:]])
    found = soft(source, target, np.arange(200))
    assert (found.argmax(1) == truth)[200:].mean() > 0.9
    np.testing.assert_array_equal(soft(source, other, np.arange(200))[:200], found[:200])


def test_a_few_target_labels_are_kept_and_help_the_other_images():
    source, target, truth = domains([50] * 6)
    truth = np.array([0, 2, 1, 3, 4, 5])[truth]  # in the target, two classes look like each other
    given = np.where(np.arange(len(truth)) < 60, truth, NO_LABEL)
    found = soft(source, target, labels=given)
    np.testing.assert_array_equal(found[:60], np.eye(CLASSES)[truth[:60]])
    with_labels, without = ((each.argmax(1) == truth)[60:].mean() for each in (found, soft(source, target)))
    assert with_labels > without + 0.05


def test_images_beyond_the_anchors_are_labeled_as_well(monkeypatch):
    monkeypatch.setattr(labeling, "MOST_ANCHORS", 150)
    source, target, truth = domains([200] * 6)
    assert (soft(source, target).argmax(1) == truth)[150:].mean() > 0.9


@pytest.mark.parametrize("count", [1, 2])
def test_a_target_of_one_or_two_images_is_labeled(count):
    source, _, _ = domains([1] * 6)
    assert soft(source, source.images[:count]).argmax(1).tolist() == source.labels[:count].tolist()


@pytest.mark.parametrize("seed", range(3))
def test_a_class_with_few_source_images_is_still_found(seed):
    source, target, truth = domains([50] * 6, seed)
    scarce = source[(source.labels != 3) | (ranks(source.labels) < 3)]
    assert (soft(scarce, target).argmax(1)[truth == 3] == 3).mean() > 0.8
