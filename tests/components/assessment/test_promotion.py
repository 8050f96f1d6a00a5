import numpy as np
import pytest

from components.assessment.promotion import Paired, decide, headline
from components.core.errors import GateError
from components.export.gates import check_update


def paired(count, gained, lost):
    places = np.arange(count)
    return Paired.of("Accuracy", places >= gained, places < count - lost)


@pytest.mark.parametrize(
    ("gained", "lost", "worse"), [(0, 4, False), (0, 5, True), (5, 9, False), (20, 0, False)]
)
def test_only_a_loss_beyond_noise_is_worse(gained, lost, worse):
    found = decide(paired(100, gained, lost), [])
    assert (found["worse"], found["verified"]) == (worse, True)


def test_enough_labels_overrule_the_proxies_and_a_few_do_not():
    ruined = [paired(200, 0, 60), None]
    assert not decide(paired(100, 3, 0), ruined)["worse"]
    for few in (paired(5, 1, 0), None):
        found = decide(few, ruined)
        assert (found["worse"], found["verified"]) == (True, False)


def test_without_a_judge_nothing_is_claimed():
    assert headline(decide(None, [None]) | {"parent": 1, "changed": 0.5}).startswith("Not compared")


def test_a_proxy_may_give_a_little():
    assert not decide(None, [paired(2000, 0, 30)])["worse"]


def test_an_equal_model_is_seldom_called_worse():
    rng = np.random.default_rng(0)
    draws = (rng.random((2, 2, 200)) < 0.8 for _ in range(500))
    assert np.mean([decide(None, [Paired.of("", *hits) for hits in each])["worse"] for each in draws]) < 0.06


def test_a_refusal_says_how_to_drop_the_labels():
    update = decide(paired(100, 0, 9), []) | {"parent": 2, "shown": [], "changed": 0.09}
    with pytest.raises(GateError, match="--restore=2"):
        check_update(update, insisted=False)
