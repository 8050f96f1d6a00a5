import types

import numpy as np
import pytest
from components.retrain.backbone import reconsidered

from components.core.files import write_json
from components.core.stage import Context, Settings
from components.data.store import DOMAINS
from components.data.teacher import SOFT_LABELS, Teacher
from components.labeling import labeling
from components.labeling.task import Task
from components.training.options import RetrainOptions
from models import backbones
from models.spec import ModelSpec
from tests.components.domains import dataset, stripes
from tests.models.pretrained import write_resnet


@pytest.mark.parametrize(("labeled", "blind", "chosen"), [(60, "a", "b"), (60, "b", "a"), (0, "a", "a")])
def test_labels_take_an_update_off_a_backbone_that_is_blind_on_the_target(tmp_path, labeled, blind, chosen):
    data = dataset(tmp_path, target=stripes(200, seed=1), labeled=labeled)
    networks = {key: backbones.load(write_resnet(tmp_path / key), key) for key in "ab"}
    specs = {key: ModelSpec.probe(network, 56) for key, network in networks.items()}
    rng, features = np.random.default_rng(0), {}
    for key in specs:
        for domain in DOMAINS:
            rows = np.arange(len(data.everything(domain)))
            signal = 4 * (rows % 2) * ((key, domain) != (blind, "target"))
            features[key, domain] = rng.normal(size=(len(rows), 4)) + np.outer(signal, [1, -1, 1, -1])
            np.save(tmp_path / f"{key}_{domain}_embeddings.npy", features[key, domain])
    committee = {key: {"size": 56, "depth": spec.cut} for key, spec in specs.items()}
    bracket = {"name": "backbones", "candidates": [{"model": x.to_dict()} for x in specs.values()]}
    summary = {"classes": data.classes, "committee": committee, "brackets": [bracket]}
    write_json(tmp_path / "summary.json", summary)
    labeling.write(tmp_path / SOFT_LABELS, Task.of(data, teacher := Teacher(tmp_path)))

    def features_of(spec):
        return types.SimpleNamespace(take=lambda x, *_: features[spec.backbone.key, x.domain][x.rows])

    shelf = types.SimpleNamespace(teacher=teacher, data=data, backbones=networks, features=features_of)
    context = Context(Settings({}), tmp_path, {"tune": tmp_path})
    assert reconsidered(context, shelf, specs["a"], RetrainOptions()) == specs[chosen]
