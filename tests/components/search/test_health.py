import pytest

from components.search import health


@pytest.mark.parametrize(("accuracy", "warns"), [(0.22, True), (0.3, False)])
def test_a_supernet_at_chance_warns(accuracy, warns):
    assert bool(health.Signs(accuracy, 500, 0.2).warnings()) == warns
