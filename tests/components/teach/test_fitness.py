import pytest

from components.teach.fitness import Fitness


@pytest.mark.parametrize(
    ("network", "simple", "images", "dropped"),
    [(0.77, 0.91, 300, True), (0.96, 1.0, 600, False), (0.9, 1.0, 30, False), (0.3, 0.26, 600, True)],
)
def test_a_teacher_is_dropped_only_on_clear_evidence(network, simple, images, dropped):
    assert bool(Fitness(network, simple, 0.25, images).objection) == dropped


def test_with_target_labels_a_network_that_knows_half_will_do():
    assert Fitness(0.73, 0.84, 0.11, 83).will_do_with_labels
    assert not Fitness(0.24, 0.59, 0.1, 250).will_do_with_labels
