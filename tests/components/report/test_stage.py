import datetime
import html.parser
import json
import re
import shutil

import numpy as np
import pytest

from components.core.files import read_json, write_json
from components.core.records import Choice
from components.report import STAGE
from tests.components import release
from tests.components.release import TARGET, make_export, rows

MARKUP = '"><script>x</script>{{7*7}}'


class Page(html.parser.HTMLParser):
    def __init__(self, root):
        super().__init__()
        self.tags, self.words = [], []
        self.source = (release.run_stage(STAGE, root) / "index.html").read_text("utf-8")
        self.feed(self.source.partition("<body>")[2])
        self.text = " ".join("".join(self.words).split())

    def handle_starttag(self, name, attributes):
        self.tags.append((name, dict(attributes)))
        self.words.append(" ")

    def handle_data(self, data):
        self.words.append(data)

    def values(self, attribute):
        return [found[attribute] for _, found in self.tags if attribute in found]

    def assert_sound(self):
        assert all(source.startswith("data:image/") for source in self.values("src"))
        assert {link.removeprefix("#") for link in self.values("href")} <= set(self.values("id"))
        assert not re.search(r"https?:|url\(|@import|<script", self.source)
        assert not re.search(r"\b(None|nan|inf)\b|&lt;(svg|figure)", re.sub(r'src="[^"]*"', "", self.source))


def add_search_and_tuning(root):
    (root / "search").mkdir()
    history = [
        {"step": step, "loss": 2 / step, "validation_loss": 1, "entropy": 1.0, "domain_loss": None}
        | {"operations": {cell: {"none": share, "skip_connect": 1 - share} for cell in ("normal", "reduce")}}
        for step, share in ((1, 0.5), (2, 0.3))
    ]
    (root / "search/curves.jsonl").write_text("".join(json.dumps(line) + "\n" for line in history))
    cloud = {"rows": [0, 2, 4, 7], "points": np.random.default_rng(0).normal(size=(4, 2)).tolist()}
    write_json(root / "search/latent.json", {"source": cloud, "target": cloud})
    bound = {
        "name": "Theorem 2",
        "terms": {"source_error": 0.125},
        "total": 1.75,
        "vacuous": True,
        "note": "",
    }
    search = {"method": "adaptnas_s", "task": "classes", "relaxation": "gumbel", "steps": 4, "seconds": 1.0}
    search |= {"labels": {"source": 5, "target": 0}, "distance": {"before": None, "after": 0.625}}
    write_json(root / "search/summary.json", search | {"bound": bound, "warnings": [f"odd {MARKUP}"]})
    trials = [
        {"values": {"retrain_learning_rate": 9.0}, "score": None, "error": "the loss is not finite"},
        {"values": {"retrain_learning_rate": 0.05}, "score": 0.875, "error": None},
    ]
    row = {"id": "1", "title": "a candidate", "origin": None, "median_ms": 2.5, "bytes": 5000, "score": 0.9}
    row |= {"model": {}, "parameters": 1, "multiply_adds": 1, "loss": 0.1}
    Choice({}, {}, "1", [row, row | {"id": "2", "median_ms": 4}]).write(root / "tune")
    tune = {"score": "accuracy", "trials": trials, "best": 1, "judge": {"name": "accuracy", "images": 60}}
    write_json(root / "tune/summary.json", tune | {"labels": {"source": 4, "target": 3}})


@pytest.fixture(scope="module")
def full_run(tmp_path_factory):
    root = tmp_path_factory.mktemp("run")
    make_export(root, {"export_int8": True, "min_accuracy": 0.5}, classes=("red", "green", MARKUP))
    add_search_and_tuning(root)
    summary = read_json(root / "ingest/summary.json")
    summary["target"]["skipped"] = [{"path": f"{MARKUP}\udce4.jpg", "reason": "empty file"}]
    write_json(root / "ingest/summary.json", summary)
    return root


def test_the_verdict_comes_first(full_run):
    text = Page(full_run).text
    titles = (
        "Check it before",
        "Where does it fail",
        "Why did it answer",
        "What does it answer",
        "For engineers",
        "Reduction cell",
    )
    assert sorted(titles, key=text.index) == list(titles)
    verdict = text.partition("Where does it fail")[0]
    assert "right on 15 of 18 test images" in verdict and "python -m pipeline." in verdict
    for fact in ("83.3%", "They prove", "15 of 18", "21 parameters", "95th percentile", "INT8", "odd"):
        assert fact in verdict
    assert "75.0%, meets the floor of 50.0%" in text
    assert f"{datetime.date.today()}, version 1" in verdict


def test_every_stage_shows_and_names_stay_text(full_run):
    page = Page(full_run)
    page.assert_sound()
    for fact in (
        f"{MARKUP}\\udce4.jpg: empty file",
        "source error 0.125 bound 1.75 The bound is vacuous",
        "1 failed 9 2 (chosen) 0.875 0.05",
        "1 a candidate (chosen) 2.5 5 kB 90.0% 2 a candidate 4",
        f"{MARKUP} taken for red",
        "search 5 0 tune 4 3 retrain 6 6 evaluate (temperature) 0 0",
        "evaluate (scores only) 12 26 export (gates) 0 8",
        "python -m pipeline.run --stage=all keras 3.0.1",
    ):
        assert fact in page.text
    assert "red 5 2 green 5" in page.text  # rows of the confusion matrix
    assert {"Reduction cell", "Loss", "Architecture", "Target, by class"} <= set(page.values("aria-label"))


def test_the_gallery_shows_each_answers_surest_and_most_doubtful_images(full_run):
    group = Page(full_run).source.partition("<h4>green ")[2].partition("<h4>")[0]
    rows = [int(row) for row in re.findall(r'alt="target/(\d+).png"', group)]
    assert rows == [30, 29, 23, 22, 9, 8, 3, 2]  # later rows are surer
    assert group.count("is red") == 2


def test_small_moves_of_the_operations_look_small(full_run):
    chart = Page(full_run).source.partition("probabilities moved")[2].partition("</svg>")[0]
    assert ">0%<" in chart and ">100%<" in chart


def test_a_search_without_a_latent_space_or_bound(full_run, tmp_path):
    root = shutil.copytree(full_run, tmp_path / "run")
    (root / "search/latent.json").unlink()
    nothing = {"bound": None, "distance": {"before": None, "after": None}}
    write_json(root / "search/summary.json", read_json(root / "search/summary.json") | nothing)
    page = Page(root)
    page.assert_sound()
    assert "probabilities moved" in page.text and not re.search("Latent|Bound|distance", page.text)


@pytest.mark.parametrize(
    ("target", "answers"),
    [
        (release.unlabeled(TARGET), "validation 8 0 test 18 0"),
        (rows("train", None, 0), "validation 0 0"),
    ],
)
def test_without_labels_search_tuning_or_int8(target, answers, tmp_path):
    make_export(tmp_path, target=target)
    page = Page(tmp_path)
    page.assert_sound()
    assert "Accuracy on your images Unknown" in page.text and answers in page.text
    assert not re.search("Search|Tuning|INT8", page.text)


@pytest.mark.parametrize("count", [2, 1000])
def test_the_page_stays_small_with_any_number_of_classes(count, tmp_path):
    table = [
        row for label in range(count) for split in ("train", "test") for row in rows(split, label, label % 2)
    ]
    make_export(
        tmp_path, source=table, target=table, classes=[f"c{i}" for i in range(count)], head=range(count)
    )
    page = Page(tmp_path)
    page.assert_sound()
    assert f" of {count:,} test images" in page.text and len(page.source) < 200_000
