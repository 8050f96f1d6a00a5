import numpy as np
import pytest

from components.data.store import Subset
from components.teach.fitness import Fitness, wins_appeal
from tests.components.domains import stripes


@pytest.mark.parametrize(
    ("network", "simple", "images", "dropped"),
    [(0.77, 0.91, 300, True), (0.96, 1.0, 600, False), (0.9, 1.0, 30, False), (0.3, 0.26, 600, True)],
)
def test_a_teacher_is_dropped_only_on_clear_evidence(network, simple, images, dropped):
    assert bool(Fitness(network, simple, 0.25, images).objection) == dropped


def test_only_a_network_that_clearly_beats_edges_on_the_targets_labels_wins_its_appeal():
    rng, labels = np.random.default_rng(0), np.arange(60) % 2
    telling, blind = labels[:, None] + rng.normal(0, 0.1, (60, 4)), rng.normal(size=(60, 4))
    noise, striped = (
        Subset(x.astype(np.uint8), np.arange(60), labels)
        for x in (rng.integers(256, size=(60, 8, 8, 3)), stripes(60)[0])
    )
    assert [wins_appeal(*each) for each in ((noise, telling), (noise, blind), (striped, telling))] == [
        True,
        False,
        False,
    ]
