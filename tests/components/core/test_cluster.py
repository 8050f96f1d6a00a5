import json

import pytest

from components.core import cluster
from components.core.cluster import Cluster
from components.core.errors import InputError

TWO = ["localhost:1", "localhost:2"]


def config(jobs, role, index):
    return json.dumps({"cluster": jobs, "task": {"type": role, "index": index}})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", Cluster(1, 0)),
        ("{}", Cluster(1, 0)),
        (config({"worker": TWO}, "worker", 0), Cluster(2, 0)),
        (config({"worker": TWO, "ps": []}, "worker", "1"), Cluster(2, 1)),
        (config({"worker": TWO, "chief": ["localhost:3"]}, "worker", 0), Cluster(3, 1)),
        (config({"worker": TWO, "chief": ["localhost:3"]}, "chief", 0), Cluster(3, 0)),
    ],
)
def test_places(monkeypatch, text, expected):
    monkeypatch.setenv("TF_CONFIG", text)
    assert cluster.current() == expected
    assert cluster.current().chief == (expected.rank == 0)


@pytest.mark.parametrize(
    "text",
    [
        "{'cluster': 1}",
        "[]",
        json.dumps({"cluster": {"worker": TWO}}),
        config({"worker": TWO}, "worker", 2),
        config({"worker": "localhost:1"}, "worker", 0),
        config({"chief": TWO}, "chief", 0),
        config({"worker": TWO, "ps": TWO}, "worker", 0),
    ],
)
def test_a_bad_description_is_refused(monkeypatch, text):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(InputError, match="TF_CONFIG"):
        cluster.current()
