import dataclasses

import numpy as np
from sklearn.linear_model import LogisticRegression

from components.core.stage import Context, Settings
from components.teach import tuning
from models import backbones
from models.build import build_prefix
from models.spec import Prefix
from tests.components.domains import dataset, stripes
from tests.models.pretrained import write_resnet


def test_a_tuned_network_with_a_domains_statistics_does_not_see_its_lighting(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "OPTIONS", dataclasses.replace(tuning.OPTIONS, steps=20))
    monkeypatch.setattr("components.features.committee.TUNED_SIZE", 64)
    network, (images, labels) = backbones.load(write_resnet(tmp_path / "network")), stripes(110)
    images = images.repeat(8, 1).repeat(8, 2)
    data = dataset(tmp_path, (images, labels), (114 + (images - 114) // 4, labels), labeled=0)
    source, dim = (data.subset(domain, "train") for domain in ("source", "target"))
    task, labels = (
        tuning.fine_tuned(network, Context(Settings({}), tmp_path, {"ingest": tmp_path})),
        source.labels,
    )
    tuned = {name: x for name, x in task.inference.weights().items() if x.ndim == 4}
    assert np.mean([not np.array_equal(x, network.tensors()[name]) for name, x in tuned.items()]) > 0.8

    def embedded(statistics, subset):
        tuning.write(network, task, statistics, tmp_path / "tuned")
        return build_prefix(Prefix.whole(backbones.load(tmp_path / "tuned"), 64))(subset.take()).numpy()

    own, adapted, stale = embedded(source, source), embedded(dim, dim), embedded(source, dim)
    assert np.abs(adapted - own).mean() < 0.5 * np.abs(stale - own).mean()
    assert LogisticRegression(C=100).fit(own, labels).score(adapted, labels) > 0.75
