from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from components.report import charts
from components.report.cells import cell_graph
from models.cells.published import PUBLISHED


def dots(figure):
    return [
        (float(dot.get("cx")), float(dot.get("cy"))) for dot in ElementTree.fromstring(figure).iter("circle")
    ]


def test_a_point_lies_at_its_tick():
    figure = charts.line_chart("t", {"a": [(1, 0.0), (2, 0.6), (3, 1.0)], "empty": []}, percent=True)
    ticks = {text.text: text for text in ElementTree.fromstring(figure).iter("text")}
    assert dots(figure)[1] == pytest.approx((float(ticks["2"].get("x")), float(ticks["60%"].get("y")) - 4))
    assert "empty" not in figure and not charts.line_chart("t", {"empty": []})


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.floats(-1e9, 1e9) | st.sampled_from([0, 1]), min_size=1, max_size=4), st.booleans())
def test_any_values_stay_inside_the_drawing(values, percent):
    points = list(enumerate(values))
    for figure in (
        charts.line_chart("t", {"a": points}, percent=percent),
        charts.scatter("t", {"a": points}, points, {"a": "c0"}),
        charts.interval_plot("t", {str(name): (value,) * 3 for name, value in points}),
    ):
        height = float(ElementTree.fromstring(figure).find("svg").get("viewBox").split()[3])
        assert len(dots(figure)) == len(values)
        assert all(0 <= x <= charts.WIDTH and 0 <= y <= height for x, y in dots(figure))


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_cell_shows_each_operation_once(name):
    edges = PUBLISHED[name].to_dict()["reduce"]
    shown = [title.text for title in ElementTree.fromstring(cell_graph("t", edges)).iter("title")]
    assert sorted(shown) == sorted(operation for operation, _ in edges)
