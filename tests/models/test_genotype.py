import json

import numpy as np
import pytest

from models import PUBLISHED, Genotype

OPERATIONS = ["none", "skip_connect", "sep_conv_3x3"]


def test_a_node_keeps_its_two_best_edges_and_never_none():
    probabilities = [
        [0.8, 0.15, 0.05],
        [0.1, 0.2, 0.7],
        [0.9, 0.02, 0.08],
        [0.2, 0.41, 0.39],
        [0.4, 0.3, 0.3001],
    ]
    logits = np.log(probabilities) + np.arange(5)[:, None] * -7  # an offset in a row means nothing
    expected = (("skip_connect", 0), ("sep_conv_3x3", 1), ("skip_connect", 1), ("sep_conv_3x3", 2))
    assert Genotype.derive(logits, logits, OPERATIONS).normal == expected


def test_the_cap_removes_the_weakest_skips_of_the_normal_cell():
    logits = np.array([[0, 5, 1], [0, 2, 1], [0, 4, 1], [0, 3, 1], [9, 0, 0]])
    genotype = Genotype.derive(logits, logits, OPERATIONS, max_skips=2)
    assert genotype.normal == (
        ("skip_connect", 0),
        ("sep_conv_3x3", 1),
        ("skip_connect", 0),
        ("sep_conv_3x3", 1),
    )
    assert [name for name, _ in genotype.reduce] == ["skip_connect"] * 4


def test_random_cells_are_valid_varied_and_capped():
    genotypes = [Genotype.random(np.random.default_rng(seed), max_skips=1) for seed in range(50)]
    assert len(set(genotypes)) == 50
    for genotype in genotypes:
        assert sum(name == "skip_connect" for name, _ in genotype.normal) <= 1
        assert all(a[1] != b[1] for a, b in zip(genotype.normal[::2], genotype.normal[1::2], strict=True))


def test_json_round_trip():
    for genotype in PUBLISHED.values():
        assert Genotype.from_dict(json.loads(json.dumps(genotype.to_dict()))) == genotype


GOOD = [["skip_connect", 0], ["skip_connect", 1]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"normal": GOOD[:1]}, "two .* pairs for each node"),
        ({"normal": [["conv", 0], GOOD[1]]}, "got 'conv'"),
        ({"normal": [["none", 0], GOOD[1]]}, "got 'none'"),
        ({"reduce": [["skip_connect", 2], GOOD[1]]}, "from 0 to 1; got 2"),
        ({"reduce": [["skip_connect", "0"], GOOD[1]]}, "got '0'"),
        ({"normal_concat": [1, 2]}, "every node"),
    ],
)
def test_a_bad_genotype_is_explained(changes, message):
    with pytest.raises(ValueError, match=message):
        Genotype.from_dict({"normal": GOOD, "reduce": GOOD, **changes})
