import numpy as np
import pytest

from components.assessment import outlook


@pytest.mark.parametrize("wrong", [0, 0.25])
def test_the_range_holds_although_the_labeled_images_are_the_doubtful_ones(wrong):
    rng, held = np.random.default_rng(0), 0
    for _ in range(10):
        confidence = rng.uniform(0.5, 1, 1000)
        labels = (rng.random(1000) > confidence - wrong).astype(int)
        probabilities, picked = (
            np.stack([confidence, 1 - confidence], 1),
            np.flatnonzero(confidence < 0.7)[:60],
        )
        found = outlook.accuracy(probabilities, probabilities[picked], labels[picked])
        held += found.low < np.mean(labels == 0) < found.high and found.width < 0.45
    assert held >= 8


def test_it_says_that_labels_have_stopped_helping_only_after_enough_that_changed_little():
    found = outlook.Range(0.9, 0.8, 0.95)
    said = ["stopped" in outlook.said(found, *each) for each in ((10, 0.0), (20, 0.1), (20, 0.01))]
    assert said == [False, False, True]
