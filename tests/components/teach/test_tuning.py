import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from components.data.store import Subset
from components.teach import tuning
from models import backbones
from models.build import build_prefix
from models.spec import Prefix
from tests.components.domains import stripes
from tests.models.pretrained import write_mobilenet, write_resnet


@pytest.mark.parametrize("write", [write_mobilenet, write_resnet])
def test_a_tuned_network_with_a_domains_statistics_does_not_see_its_lighting(tmp_path, write, monkeypatch):
    monkeypatch.setattr(tuning, "STEPS", 20)
    network, (images, labels) = backbones.load(write(tmp_path / "network")), stripes(64)
    images = images.repeat(8, 1).repeat(8, 2)
    source, dim = (
        Subset(x.astype(np.uint8), np.arange(64), labels) for x in (images, 114 + (images - 114) // 4)
    )
    weights = tuning.fine_tuned(network, source, 64, flip=True)
    assert all(not np.array_equal(x, network.tensors()[name]) for name, x in weights.items() if x.ndim == 4)

    def embedded(statistics, subset):
        tuning.write(network, weights, statistics, 64, tmp_path / "tuned")
        return build_prefix(Prefix.whole(backbones.load(tmp_path / "tuned"), 64))(subset.take()).numpy()

    own, adapted, stale = embedded(source, source), embedded(dim, dim), embedded(source, dim)
    assert np.abs(adapted - own).mean() < 0.5 * np.abs(stale - own).mean()
    assert LogisticRegression(C=100).fit(own, labels).score(adapted, labels) > 0.75
