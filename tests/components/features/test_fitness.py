import pytest

from components.features.fitness import Fitness


@pytest.mark.parametrize(
    ("network", "simple", "images", "labels", "suits"),
    [
        (0.77, 0.91, 300, 300, False),
        (0.96, 1.0, 600, 600, True),
        (0.9, 1.0, 30, 30, True),
        (0.3, 0.26, 600, 600, True),
        (0.64, 0.7, 350, 350, True),
        (0.64, 0.7, 600, 5000, False),
    ],
)
def test_a_run_trains_from_scratch_only_on_clear_evidence(network, simple, images, labels, suits):
    assert Fitness(network, simple, 0.25, images, labels).suits == suits
