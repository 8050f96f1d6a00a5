import shlex
from pathlib import Path

import numpy as np
import pytest

from components.core.records import Estimate, Verdict
from components.data.store import NO_CLASS
from components.quality.advice import next_step
from components.quality.metrics import Predictions
from components.quality.verdict import Evidence, decide, read
from pipeline import evaluate, run
from pipeline.engine import flags
from pipeline.label.command import SECTIONS as LABEL_SECTIONS
from tests.components.domains import dataset, stripes

OK, DENT, DIRT, NONE = 0, 1, 2, -1
FIT = {"share": 0.9, "prevalence": 0.1, "answered": 0.2, "fitted_on": {"labels": 40, "domain": "target"}}
REQUIRED = {"required": {"dent": FIT}}
BROKEN = {"warnings": [("do_not_ship", "It is broken.")]}


def even(right, wrong=0):
    """Rows of label, answer and count."""
    return [(at % 3, at % 3 if at < right else (at + 1) % 3, 1) for at in range(right + wrong)]


def verdict_of(rows, frames=1, **evidence):
    labels, answers, counts = np.array(rows, int).reshape(-1, 3).T
    labels, answers = (np.repeat(each, counts * frames) for each in (labels, answers))
    places = np.arange(len(labels))
    test = Predictions(
        ("ok", "dent", "dirt"), 3, labels, answers, np.ones(len(labels)), places // frames, places
    )
    return decide(Evidence(test, **evidence))


@pytest.mark.parametrize(
    ("rows", "evidence", "verdict", "first_reason"),
    [
        ([], {}, "check", "unknown without test labels: to prove 80% takes at least 16"),
        ([], {"bar": 0}, "check", "unknown"),
        (even(20), {"bar": 1}, "check", "to prove 100%"),
        ([], BROKEN, "do_not_ship", "It is broken."),
        (even(15), {}, "check", "15 of 15 test images (100.0%): to prove 80% takes at least 1 more"),
        (even(16), {}, "ship", "proves at least 80%"),
        (even(16), BROKEN, "ship", "16 of 16"),
        (even(16), {"doubts": ["They are copies."]}, "check", "They are copies."),
        (
            even(9),
            {"frames": 40},
            "check",
            "360 of 360 test images (100.0%), which as near copies or groups count as 9",
        ),
        (even(50, 50), {}, "do_not_ship", "below 80%"),
        (even(1, 1), {}, "check", "1 of 2"),
        (even(95, 5), {"bar": 0.95}, "check", "to prove 95%"),
        (even(570, 430), {"bar": 0.5}, "ship", "57.0%"),
        ([(OK, OK, 96), (DENT, OK, 1), (DIRT, OK, 1)], {}, "check", "always answering 'ok'"),
        ([*even(95), (NO_CLASS, OK, 95)], {}, "do_not_ship", "95 of 190"),
        ([*even(10), (NO_CLASS, NONE, 10)], {}, "ship", "20 of 20"),
        ([*even(10), (OK, NONE, 10)], {}, "do_not_ship", "10 of 20"),
        ([(NO_CLASS, OK, 20)], {}, "do_not_ship", "0 of 20"),
        (
            [(OK, OK, 99), (DIRT, DIRT, 99), (DENT, DENT, 5), (DENT, OK, 5)],
            {},
            "check",
            "50% of 'dent' (5 of 10)",
        ),
        ([(OK, OK, 50), (DIRT, DIRT, 50), (DENT, OK, 1)], {}, "ship", "100 of 101"),
        ([(OK, OK, 200), (DENT, DENT, 34)], REQUIRED, "ship", "234 of 234"),
        ([(OK, OK, 70), (DENT, DENT, 33)], REQUIRED, "check", "at least 34 test labels of 'dent'"),
        ([(OK, OK, 20)], REQUIRED, "check", "about 340 random images"),
        ([(OK, OK, 70), (DENT, DENT, 20), (DENT, OK, 10)], REQUIRED, "do_not_ship", "below the 90% that you"),
        ([(OK, OK, 30), (OK, DENT, 29), (DENT, DENT, 34)], REQUIRED | {"bar": 0.9}, "check", "below 90%"),
    ],
)
def test_the_worst_finding_decides_and_comes_first(rows, evidence, verdict, first_reason):
    found = verdict_of(rows, **evidence)
    assert found["verdict"] == verdict and first_reason in found["reasons"][0]


def test_the_estimate_is_the_count_of_the_test_labels_or_null():
    assert verdict_of([])["estimate"] is None
    found = verdict_of(even(9, 1))
    assert (found["estimate"].accuracy, found["labels"]) == (0.9, 10)
    assert verdict_of(even(9 + found["needed"], 1))["verdict"] == "ship"


@pytest.mark.parametrize(("newer", "labeled", "needed"), [(300, 0, 20), (300, 12, 0), (10, 0, 0)])
def test_test_labels_do_not_vouch_for_many_newer_images(newer, labeled, needed):
    arrivals = np.repeat([1, 0, 1], [labeled, 150, newer - labeled])  # the first 20 are the test images
    found = verdict_of(even(20), arrivals=arrivals)
    assert (found["verdict"], found["needed"]) == ("check" if needed else "ship", needed)


def test_a_stored_ship_that_rests_on_no_label_is_read_as_check(tmp_path):
    Verdict("ship", [], Estimate(0.94, 0.9, 0.98), labels=0).write(tmp_path)
    assert (read(tmp_path)["verdict"], read(tmp_path)["estimate"]) == ("check", None)


@pytest.mark.parametrize(
    ("rows", "data", "wanted", "advice"),
    [
        (even(16), {}, {"model": "my run"}, "Hand over"),
        ([], {}, {"workdir": "my run", "count": 20, "test_count": 16, "serve": True}, "Label 36 pictures"),
        (even(10), {}, {"test_count": 6}, "Label 26 pictures"),
        (even(5, 11), {}, {"test_count": 0}, "Label 20 pictures"),
        ([], {"target": stripes(20)}, {"count": 12, "test_count": 4}, "more images than the target has"),
        ([], {"labeled": None}, {"update": True}, "No image is left"),
        ([], {"target_classes": ["a", "b"]}, {"target_labels": "ignore", "target": "$(x) y"}, "no classes"),
    ],
)
def test_the_next_step_is_a_command_that_parses(rows, data, wanted, advice, tmp_path):
    options = {"target": "$(x) y", "target_labels": "all", "workdir": "my run"}
    command = shlex.join(["python", "-m", "pipeline.run", *flags.arguments(options)])
    data = dataset(tmp_path, **{"labeled": 0} | data)
    step = next_step(verdict_of(rows), data, command, Path("my run"))
    _, _, module, *words = shlex.split(step.command)
    sections = {"run": run.sections(), "evaluate": evaluate.SECTIONS, "label": LABEL_SECTIONS}
    given = flags.parse_with_arguments(words, sections[module.removeprefix("pipeline.")], "")[0]
    assert wanted.items() <= given.items() and advice in step.advice
    assert len({word.partition("=")[0] for word in words}) == len(words)
