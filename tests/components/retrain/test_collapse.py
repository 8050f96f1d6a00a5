import numpy as np

from components.retrain import collapse

VARIED, CLASSES = np.arange(100) % 3, ("a", "b", "c")


def curves(*accuracies):
    return [{"source_accuracy": accuracy} for accuracy in accuracies]


def test_a_sound_run_gets_no_warning():
    assert collapse.warnings(curves(0.2, 0.6, 0.9, 0.7, 0.9, 0.95), VARIED, CLASSES, adapted=True) == []


def test_one_class_for_everything():
    (warning,) = collapse.warnings([], np.array([1] * 95 + [0] * 5), CLASSES, adapted=True)
    assert "95% of the images 'b'" in warning
    assert "--retrain_adaptation_strength" in warning


def test_source_accuracy_that_falls():
    (warning,) = collapse.warnings(curves(0.9, 0.9, 0.9, 0.5, 0.5, 0.5), VARIED, CLASSES, adapted=True)
    assert "from 90% to 50%" in warning


def test_target_statistics_that_ruin_the_source():
    assert collapse.statistics_warnings(0.91, 0.88) == collapse.statistics_warnings(0.5, 0.9) == []
    (warning,) = collapse.statistics_warnings(0.98, 0.85)
    assert "from 98% to 85%" in warning
