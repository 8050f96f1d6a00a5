import numpy as np
import pytest

from components.core.errors import InputError
from components.quality import recall
from components.quality.options import RequirementOptions


def draw(rng, count, classes=2, apart=1.5):
    labels = rng.choice(classes, count, p=np.r_[0.3, np.full(classes - 1, 0.7 / (classes - 1))])
    return rng.normal(size=(count, classes)) + apart * np.eye(classes)[labels], labels


def recalls(weights, logits, labels):
    right = (logits + np.log(weights)).argmax(1) == labels
    return np.bincount(labels, right) / np.bincount(labels)


@pytest.mark.parametrize(
    ("count", "classes", "shares"), [(150, 2, {0: 0.9}), (30, 2, {0: 0.9}), (300, 4, {0: 0.85, 1: 0.8})]
)
def test_a_recall_holds_on_new_images_nine_times_in_ten(count, classes, shares):
    rng = np.random.default_rng(0)
    apart = 1.5 if len(shares) == 1 else 2.5
    fresh = draw(rng, 5000, classes, apart)
    draws = (draw(rng, count, classes, apart) for _ in range(40))
    found = np.array([recalls(recall.weights(*x, np.zeros(count, bool), shares), *fresh) for x in draws])
    for label, share in shares.items():
        assert np.mean(found[:, label] >= share) >= 0.9
        assert count < 100 or np.median(found[:, label]) < 0.99


def test_a_recall_that_holds_already_changes_nothing_and_two_that_cannot_meet_halfway():
    logits, labels = draw(np.random.default_rng(0), 2000)
    none = np.zeros(2000, bool)
    assert recall.weights(logits, labels, none, {0: 0.5}).tolist() == [1, 1]
    assert min(recalls(recall.weights(logits, labels, none, {0: 0.99, 1: 0.99}), logits, labels)) > 0.7


def test_images_that_get_no_class_use_up_the_misses():
    logits, labels = draw(np.random.default_rng(0), 1000)
    plain, some = (recall.weights(logits, labels, np.arange(1000) < x, {0: 0.9})[0] for x in (0, 40))
    assert some > plain


def test_weights_can_give_a_class_so_many_answers():
    logits, _ = draw(np.random.default_rng(0), 100)
    assert np.sum((logits + np.log(recall.weights_for_counts(logits, {0: 70}))).argmax(1) == 0) == 71


def test_the_flag_names_classes_as_the_data_may_spell_them():
    options = RequirementOptions(min_recall='Dent:0.9, "a:b, c:.75"')
    assert options.recalls(["a:b, c", "ok", "dent"]) == {2: 0.9, 0: 0.75}
    with pytest.raises(InputError, match="'Dent', which is no class"):
        options.recalls(["a:b, c", "ok"])


@pytest.mark.parametrize("text", ["dent", "dent:90", "dent:1", "dent:0.0", ":0.9", "a:0.9,A:0.8", "a:nan"])
def test_a_bad_flag_is_refused(text):
    with pytest.raises(InputError, match="as in defective"):
        RequirementOptions(min_recall=text)
