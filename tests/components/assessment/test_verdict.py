import dataclasses
import json
import shlex
from pathlib import Path

import pytest

from components.assessment.advice import next_step
from components.assessment.metrics import wilson_interval
from components.assessment.powered import Range
from components.assessment.recall import Recall
from components.assessment.verdict import Evidence, Share, decide
from pipeline import evaluate, run
from pipeline.engine import flags
from pipeline.label.command import SECTIONS as LABEL_SECTIONS

SOUND = Evidence(
    Range(0.93, 0.85, 0.98),
    majority=("person", 0.26),
    source=Share(0.99, 160),
    views=Share(0.9, 200),
    independent=Share(0.8, 300),
)
LOW = Range(0.4, 0.2, 0.6)


def labeled(correct, count):
    return {"tested": Range(correct / count, *wilson_interval(correct, count)), "labels": count}


def required(found, count):
    facts = {"share": 0.9, "found": found, "count": count, "false_alarms": 5, "others": 70, "prevalence": 0.1}
    return {"required": {"dent": facts | {"answered": 0.2, "fitted_on": {"labels": 40, "domain": "target"}}}}


def verdict_of(**changes):
    return json.loads(json.dumps(decide(dataclasses.replace(SOUND, **changes))))


@pytest.mark.parametrize(
    ("changes", "verdict", "first_reason"),
    [
        ({}, "ship", "estimated at 93% (85% to 98%), without labels"),
        ({"estimated": Range(0.85, 0.7, 0.95)}, "check", "may be below 80%"),
        ({"estimated": LOW}, "do_not_ship", "below 60%"),
        ({"estimated": None}, "check", "none of the classes of your"),
        ({"majority": ("person", 0.9)}, "check", "always answering 'person'"),
        ({"source": Share(0.7, 160)}, "check", "70% of 160"),
        ({"source": Share(0.5, 160), "unrecognized": ["dog"]}, "do_not_ship", "On the original"),
        ({"source": Share(0.5, 4), "unrecognized": ["dog"]}, "check", "'dog'"),
        ({"silent": ["dog"]}, "check", "--target_classes"),
        ({"overpredicted": ("person", 0.5, 0.26)}, "check", "'person' for 50%"),
        ({"teacher": Share(0.7, 205)}, "check", "taught it on 70% of 205"),
        ({"independent": Share(0.7, 300)}, "check", "plain edges agrees on 70% of 300"),
        ({"independent": Share(0.7, 300), "teacher": Share(1, 50)}, "check", "Unlike pretrained"),
        ({"independent": Share(0.749, 1000)}, "check", "74% of 1,000 images: below 75%"),
        ({"estimated": Range(0.598, 0.3, 0.8)}, "do_not_ship", "estimated at 59%"),
        ({"independent": None}, "check", "no other confirms"),
        ({"ambiguity": 0.3}, "check", "another mix of classes; 30%"),
        (labeled(95, 100) | {"independent": None}, "ship", "100 test labels"),
        ({"views": Share(0.3, 200)}, "check", "30% of 200"),
        ({"warnings": [("retrain", "It collapsed.")]}, "check", "retrain stage warned: It collapsed."),
        ({"remarks": [("search", "It found nothing.")]}, "ship", "estimated"),
        (
            labeled(95, 100) | {"estimated": LOW, "source": Share(0.1, 160), "silent": ["dog"]},
            "ship",
            "100 test labels",
        ),
        (labeled(50, 100), "do_not_ship", "95% interval 40% to 60%"),
        (labeled(95, 100) | {"majority": ("ok", 0.96)}, "do_not_ship", "always answering 'ok'"),
        (labeled(95, 100) | {"bar": 0.95}, "check", "may be below 95%"),
        (labeled(570, 1000) | {"bar": 0.5}, "ship", "57%"),
        (labeled(95, 100) | {"weakest": Recall("dent", 5, 10)}, "check", "finds 50% of 'dent' (5 of 10)"),
        (labeled(95, 100) | {"weakest": Recall("dent", 0, 1)}, "ship", "100 test labels"),
        (labeled(95, 100) | required(29, 29), "ship", "100 test labels"),
        (labeled(95, 100) | required(28, 28), "check", "at least 29 test labels of 'dent'"),
        (required(0, 0), "check", "about 290 random images"),
        (labeled(95, 100) | required(20, 30), "do_not_ship", "below the 90% that you require"),
        (labeled(50, 100) | required(29, 29) | {"majority": ("ok", 0.7)}, "check", "below 60%"),
        ({"strangers": Share(0.1, 200), "foreign": 0.1}, "check", "10% of your images may be of other"),
        (labeled(1, 2), "check", "only 2 test labels"),
        (labeled(2, 2) | {"estimated": LOW}, "do_not_ship", "estimated at 40%"),
        (labeled(10, 10) | {"estimated": LOW}, "check", "only 10 test labels"),
        (labeled(0, 10), "do_not_ship", "only 10 test labels"),
    ],
)
def test_the_worst_finding_decides_and_comes_first(changes, verdict, first_reason):
    found = verdict_of(**changes)
    assert found["verdict"] == verdict and first_reason in found["reasons"][0]


def test_a_handful_of_labels_is_no_headline():
    found = verdict_of(**labeled(2, 2))
    assert (found["estimate"]["accuracy"], found["labels"]) == (0.93, 0)
    assert "With only 2 test labels, the 95% interval is 34% to 100%: too few to tell." in found["reasons"]


@pytest.mark.parametrize(
    ("changes", "untaught", "wanted"),
    [
        ({}, False, {"model": "my run"}),
        ({"silent": ["dog"]}, False, {"workdir": "my run", "test_count": 100}),
        ({"estimated": None}, False, {"target_labels": "ignore"}),
        ({"estimated": LOW}, True, {"pretrained": "auto", "image_size": None}),
        ({"estimated": LOW, "teacher": Share(0.5, 99)}, False, {"max_latency_ms": None}),
        ({"estimated": LOW, "source": Share(0.5, 99)}, False, {"retrain_steps": 400, "max_latency_ms": 2}),
        ({"estimated": LOW, "teacher": Share(0.5, 99), "independent": Share(0.5, 99)}, False, {"count": 200}),
        (required(0, 0), False, {"test_count": 290}),
        (labeled(70, 100), False, {"count": 200}),
        ({"estimated": LOW}, False, {"workdir": "my run", "count": 200}),
    ],
)
def test_the_next_step_is_a_command_that_parses(changes, untaught, wanted):
    options = {
        "target": "$(x) y",
        "max_latency_ms": 2,
        "max_parameters": None,
        "workdir": "my run",
        "pretrained": "none",
    }
    command = shlex.join(["python", "-m", "pipeline.run", *flags.arguments(options)])
    found = verdict_of(**changes) | {"untaught_photographs": untaught, "steps": 100}
    _, _, module, *words = shlex.split(next_step(found, command, options, Path("my run")).command)
    sections = {
        "pipeline.run": run.sections(),
        "pipeline.evaluate": evaluate.SECTIONS,
        "pipeline.label": LABEL_SECTIONS,
    }[module]
    assert wanted.items() <= flags.parse_with_arguments(words, sections, "")[0].items()
    assert len({word.partition("=")[0] for word in words}) == len(words)
