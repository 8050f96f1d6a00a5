import pytest

from components.core import console
from export.standalone import as_cell


@pytest.mark.parametrize("name", ["=1+1", "+A1", "-2+3", "@SUM(1)", " =1", "\t1", "\r1", "＝1", "-1\n=2"])
def test_formulas_become_text(name):
    assert as_cell(name, "'") == f"'{name}"


@pytest.mark.parametrize("name", ["-1", "+2.5", "-1e-3", "-", "+", "a=b", "t-shirt", "007"])
def test_ordinary_labels_stay(name):
    assert as_cell(name, "'") == name


@pytest.mark.parametrize(
    ("file", "started", "spelled"),
    [
        ("/env/site-packages/components/core/text.py", "run.py", "adaptnas label"),
        ("/clone/components/core/text.py", "/env/bin/adaptnas", "adaptnas label"),
        ("/clone/components/core/text.py", "run.py", "python -m pipeline.label"),
    ],
)
def test_hints_name_the_command_that_works_here(monkeypatch, capsys, file, started, spelled):
    monkeypatch.setattr("components.core.text.__file__", file)
    monkeypatch.setattr("sys.argv", [started])
    console.show("Next  python -m pipeline.label --serve")
    assert capsys.readouterr().out == f"Next  {spelled} --serve\n"
