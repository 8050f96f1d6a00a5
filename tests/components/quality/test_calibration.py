import numpy as np
import pytest

from components.quality import calibration
from components.quality.metrics import Predictions

LOGITS = 2 * np.random.default_rng(0).normal(size=(4000, 5))
LABELS = (LOGITS + np.random.default_rng(1).gumbel(size=LOGITS.shape)).argmax(1)  # drawn from their softmax


@pytest.mark.parametrize("factor", [0.5, 1, 4])
def test_the_fit_undoes_a_scale(factor):
    assert calibration.fitted_to_labels(factor * LOGITS, LABELS) == pytest.approx(factor, rel=0.06)


def test_labels_without_a_mistake_do_not_make_it_certain():
    logits = 4 * np.eye(2)[np.arange(60) % 2]
    temperature = calibration.fitted_to_labels(logits, logits.argmax(1))
    assert calibration.confidence(logits, temperature) == pytest.approx(1 - 1 / 124, abs=1e-3)


def test_error_and_coverage_by_hand():
    labels, sure = np.array([0, 0, 1, 1, -1]), np.array([0.95, 0.95, 0.55, 0.55, 1.0])
    predictions = Predictions(
        ("a", "b"), 2, labels, np.array([0, 1, 1, 1, 0]), sure, np.arange(5), np.arange(5)
    )
    assert calibration.error(predictions) == pytest.approx(0.45)  # too sure and too unsure do not cancel
    rows = {row["threshold"]: (row["coverage"], row["accuracy"]) for row in calibration.coverage(predictions)}
    assert (rows[0], rows[0.9], rows[0.99]) == ((1, 0.75), (0.6, 0.5), (0.2, None))
