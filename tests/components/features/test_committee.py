import types

import numpy as np
import pytest

from components.core.files import write_json
from components.data.store import DOMAINS
from components.data.teacher import Member
from components.features import committee
from tests.components.domains import dataset, stripes

WORK = {"pretrained": 6e9, "costly": 18e9, "cheap": 0.2e9}
NETWORKS = {
    key: types.SimpleNamespace(
        depth=1,
        own_size=None,
        quantizes=False,
        sizes=lambda limit: [56, 112, 168, 224],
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


@pytest.mark.parametrize(
    ("left", "expected"),
    [
        (9999, {"pretrained": (224, None), "costly": (224, 1500), "cheap": (224, None)}),
        (550, {"pretrained": (224, None), "costly": (224, 600), "cheap": (224, None)}),
        (315, {"pretrained": (168, None), "costly": (224, 312), "cheap": (224, None)}),
        (130, {"costly": (224, 333), "cheap": (224, None)}),
        (100, {"pretrained": (224, 700), "cheap": (224, None)}),
        (40, {"cheap": (224, None)}),
        (20, {"cheap": (168, None)}),
        (0, {"cheap": (112, None)}),
    ],
)
def test_short_time_costs_pixels_before_it_costs_the_best_members_sample(data, left, expected):
    seconds = {"pretrained": 0.1, "costly": 0.3, "cheap": 0.01}
    found = committee.within(committee.usual(NETWORKS, data, False), NETWORKS, data, seconds, left + 1e-6)
    assert {key: (x.size, x.most) for key, x in found.items()} == expected


def test_no_time_limit_drops_the_member_that_reads_the_descriptions(data):
    seconds, members = (
        {"pretrained": 0.1, "costly": 0.3, "cheap": 0.01},
        committee.usual(NETWORKS, data, False),
    )
    found = committee.within(members, NETWORKS, data, seconds, 100, ["costly"])
    assert {key: (x.size, x.most) for key, x in found.items()} == {"costly": (224, 300), "cheap": (112, None)}


@pytest.mark.parametrize(("backbone", "most"), [("costly", None), (None, 1500)])
def test_the_member_under_the_model_sees_every_image_of_an_update(tmp_path, backbone, most):
    for stage in ("teach", "retrain"):
        (tmp_path / stage).mkdir()
    write_json(
        tmp_path / "teach/summary.json", {"committee": {"costly": {"size": 8, "depth": 1, "most": 1500}}}
    )
    for domain in DOMAINS:
        np.save(tmp_path / f"teach/costly_{domain}_embeddings.npy", np.ones((5, 2)))
    model = {"backbone": backbone, "size": 8, "cut": 1, "trainable_from": 1, "cells": None}
    write_json(tmp_path / "retrain/summary.json", {"model": model})
    assert committee.continued(tmp_path)["costly"].most == most
