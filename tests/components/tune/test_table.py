import pytest

from components.core.errors import InputError
from components.core.records import Judged, Row
from components.tune import table


def rows(*scores):
    return [
        Row(str(at), "", {"cells": None}, None, 1, work, 1, 1, score, 0)
        for at, (work, score) in enumerate(zip((2e7, 8e7, 1.6e10), scores, strict=True), 1)
    ]


@pytest.mark.parametrize(
    ("scores", "trust", "expected"),
    [
        ((0.98, 0.98, 0.98), 1, "1"),
        ((0.90, 0.97, 0.99), 1, "2"),
        ((0.70, 0.80, 0.88), 1, "3"),
        ((0.70, 0.80, 0.88), 0.35, "2"),  # teachers at odds cannot vouch for the same lead
        ((0.40, 0.52, 0.80), 0.35, "3"),
    ],
)
def test_a_larger_model_must_earn_its_cost(scores, trust, expected):
    assert table.chosen(rows(*scores), Judged("", 99, trust, telling=50), None).id == expected


def test_any_row_can_be_chosen_and_no_other():
    assert table.chosen(rows(0.1, 0.9, 0.9), None, "1").id == "1"
    with pytest.raises(InputError, match="no row of the table, which has 1, 2, 3"):
        table.chosen(rows(0.1, 0.9, 0.9), None, "4")


def test_where_few_images_judge_the_largest_pretrained_network_is_the_default():
    assert table.default(rows(1, 1, 0.9), Judged("", 10, telling=5)).id == "3"
    assert table.default(rows(1, 1, 0.9), Judged("", 99, telling=7)).id == "3"  # of a rare class
    assert table.default(rows(1, 1, 0.3), Judged("", 18, telling=12)).id == "2"
