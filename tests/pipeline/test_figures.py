"""Whatever is called the model's accuracy is what `predict` gives on the same images."""

import csv
import html
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from components.core.files import read_json
from components.data.store import Dataset
from components.data.teacher import Teacher
from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem
from pipeline import evaluate, label, predict, run
from tests.models.pretrained import write_transformer
from tests.pipeline.photographs import write_photographs
from tests.pipeline.real import fill_in, read_table

pytestmark = pytest.mark.slow


def truth(path):
    """In this field, the source's blue and green have changed their names."""
    name = Path(path).name.partition("-")[0]
    return {"blue": "green", "green": "blue", "junk": "none of these"}.get(name, name)


def test_labels_repair_a_swap_and_every_figure_is_the_count_of_predict(tmp_path, capsys, monkeypatch):
    def said(command, *flags):
        capsys.readouterr()
        assert command.main(list(flags)) == 0
        return capsys.readouterr().out

    def counted():
        answers = csv.DictReader(said(predict, "--model=run", *tested).splitlines())
        return sum((x["label"] or "none of these") == truth(x["path"]) for x in answers)

    monkeypatch.chdir(tmp_path)
    data, rng = write_photographs(tmp_path, count=150), np.random.default_rng(0)
    for at in range(20):
        Image.fromarray(rng.integers(255, size=(6, 6, 3), dtype=np.uint8)).resize((99, 99)).save(
            f"target/junk-{at}.png"
        )
    small = [
        "--preset=smoke",
        "--image_size=56",
        "--genotype=darts_v2",
        f"--pretrained={write_transformer(tmp_path / 'a')}",
    ]
    first = said(run, *data, *small, "--workdir=run", "--min_accuracy=0.7")
    assert read_json(Path("run/evaluate/verdict.json"))["estimate"] is None
    words = shlex.split(first.splitlines()[-1])
    assert words[2] == "pipeline.label" and words[-2:] == ["--test_count=10", "--serve"]

    said(label, "--workdir=run", "--count=20", "--test_count=34")
    rows = read_table(fill_in(Path("picks.csv"), truth))
    tested = [row["path"] for row in rows if row["purpose"] == "test"]
    assert {row["purpose"] for row in rows[:4]} == {"train", "test"} and "none of these" in map(truth, tested)
    before = counted()
    assert f"do_not_ship.\nIt is right on {before} of 34 test images" in said(
        label, "--workdir=run", "--count=1"
    )

    output = said(run, "--workdir=run", "--target_labels_from=picks.csv")
    after, page = counted(), html.unescape(Path("run/report/index.html").read_text("utf-8"))
    assert after > 28 > 20 > before and "--restore=1" in output
    assert f"{before / 34:.1%} before, {after / 34:.1%} after" in output
    for text in (output, page, Path("run/export/MODEL_CARD.md").read_text("utf-8")):
        assert (
            f"right on {after} of 34 test images" in text and "without" not in text.partition("Next")[0][:300]
        )
    assert re.findall(r"<b>([\d.]+%)</b>\s*<span>(\d+) of 34", page) == [(f"{after / 34:.1%}", str(after))]
    card, metrics = read_json(Path("run/export/model.json")), read_json(Path("run/evaluate/metrics.json"))
    Path("test.csv").write_text("path,label\n" + "".join(f"{x},{truth(x)}\n" for x in tested))
    again = json.loads(said(evaluate, "--model=run", "--json", "test.csv"))
    figures = card["test"], card["verdict"]["estimate"], metrics["target"], again
    assert {each["accuracy"] for each in figures} == {after / 34}

    stored = Dataset(Path("run/ingest"))
    learned = RetrainProblem.make(RetrainOptions(), stored, Teacher(Path("run/teach"))).target.rows
    assert sum("junk" in stored.paths("target")[row] for row in learned) <= 2 < len(learned) - 100
