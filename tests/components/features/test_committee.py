import types

import numpy as np
import pytest

from components.core import deadline
from components.core.files import write_json
from components.core.records import Trained
from components.core.stage import Context, Parent, Settings
from components.data.store import DOMAINS
from components.data.teacher import Member
from components.features import committee
from components.teach import stage
from tests.components.domains import dataset, stripes

WORK = {"pretrained": 6e9, "costly": 18e9, "cheap": 0.2e9}
NETWORKS = {
    key: types.SimpleNamespace(
        depth=1,
        own_size=None,
        quantizes=False,
        sizes=lambda limit: [56, 112, 168, 224][: max(1, limit // 56)],
        multiply_adds=lambda *_, work=work: work,
    )
    for key, work in WORK.items()
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return dataset(tmp_path_factory.mktemp("data"), stripes(1000), stripes(2000, seed=1), labeled=50)


def test_the_costliest_counts_double_and_sees_a_sample_with_every_label_and_no_test_image(data):
    members = committee.usual(NETWORKS, data, int8=True)
    assert [(x.weight, x.most) for x in members.values()] == [(1, None), (2, 1500), (1, None)]
    seen = committee.seen(data, members["costly"])
    assert sum(map(len, seen.values())) == 1500
    assert set(data.subset("target", "train").labeled.rows) <= set(seen["target"])
    for domain, rows in seen.items():
        assert not np.isin(rows, data.subset(domain, "test").rows).any()
        assert set(committee.seen(data, Member(224, 1, most=400))[domain]) <= set(rows)


@pytest.mark.parametrize(("backbone", "most"), [("costly", None), (None, 1500)])
def test_the_member_under_the_model_sees_every_image_of_an_update(tmp_path, backbone, most):
    for name in ("teach", "retrain"):
        (tmp_path / name).mkdir()
    write_json(
        tmp_path / "teach/summary.json", {"committee": {"costly": {"size": 8, "depth": 1, "most": 1500}}}
    )
    for domain in DOMAINS:
        np.save(tmp_path / f"teach/costly_{domain}_embeddings.npy", np.ones((5, 2)))
    model = {"backbone": backbone, "size": 8, "cut": 1, "trainable_from": 1, "cells": None}
    Trained([], model, "", "both", "none", 1).write(tmp_path / "retrain")
    assert (
        committee.continued(Parent(1, {x: tmp_path / x for x in ("teach", "retrain")}))["costly"].most == most
    )


@pytest.mark.parametrize(
    ("seconds", "last", "expected"),
    [
        (9999, True, (224, None)),
        (200, True, (168, None)),
        (60, True, (224, 598)),
        (200, False, (224, 499)),
        (0, True, (224, 150)),
    ],
)
def test_under_a_deadline_the_last_member_gives_up_pixels_before_images(
    data, tmp_path, monkeypatch, seconds, last, expected
):
    now = [0.0]
    for module in (stage, deadline):
        monkeypatch.setattr(module, "time", types.SimpleNamespace(monotonic=lambda: now[0]))

    def take(images):
        now[0] += 0.1 * len(images)
        return images

    features = types.SimpleNamespace(take=take, prefix=types.SimpleNamespace(backbone=NETWORKS["pretrained"]))
    context = Context(
        Settings({}), tmp_path, {"ingest": data.folder}, deadline=deadline.Deadline(seconds + 1.5)
    )
    found = stage._in_time(context, "pretrained", Member(224, 1), features, last)
    assert (found.size, found.most) == pytest.approx(expected, abs=1)
