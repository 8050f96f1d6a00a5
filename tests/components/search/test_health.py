import numpy as np
import pytest

from components.search import health


def signs(seed, pull):
    gradients = np.random.default_rng(seed).standard_t(3, (120, 2, 5, 4)) + pull * np.arange(4)
    gradients -= gradients.mean(-1, keepdims=True)
    gradients /= np.linalg.norm(gradients.reshape(120, -1), axis=1)[:, None, None, None]
    return health.Signs(0.9, 500, 0.1, *health.signal(np.stack([gradients.sum(0), (gradients**2).sum(0)])))


def test_random_gradients_warn_and_a_slight_steady_pull_does_not():
    assert sum(bool(signs(seed, 0).warnings()) for seed in range(200)) >= 180
    assert not any(signs(seed, 0.3).warnings() for seed in range(50))


@pytest.mark.parametrize(("accuracy", "warns"), [(0.22, True), (0.3, False)])
def test_a_supernet_at_chance_warns_however_steady_its_gradients(accuracy, warns):
    assert bool(health.Signs(accuracy, 500, 0.2, signal=9, noise=1.5).warnings()) == warns
