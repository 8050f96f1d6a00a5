import pytest

from components.core.text import as_cell


@pytest.mark.parametrize("name", ["=1+1", "+A1", "-2+3", "@SUM(1)", " =1", "\t1", "\r1", "＝1", "-1\n=2"])
def test_formulas_become_text(name):
    assert as_cell(name, "'") == f"'{name}"


@pytest.mark.parametrize("name", ["-1", "+2.5", "-1e-3", "-", "+", "a=b", "t-shirt", "007"])
def test_ordinary_labels_stay(name):
    assert as_cell(name, "'") == name
