"""The step that follows from a verdict, as a command to copy.

It is worked out when it is shown, since a run folder may move.
"""

import dataclasses
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from components.assessment.verdict import GOOD, SHIP
from components.core.shared_options import STEM, TEACHER

TITLES = {"ship": "Ship it", "check": "Check it before you ship", "do_not_ship": "Do not ship it"}
_SORT = "Sort {} random images of the target into labeled/, with a folder for each class,"


@dataclasses.dataclass(frozen=True)
class Step:
    advice: str
    command: str


def next_step(verdict: Mapping[str, Any], command: str, options: Mapping[str, Any], workdir: Path) -> Step:
    """`verdict` is as in verdict.json; `command` makes the whole run, from `options`."""
    found, evidence = verdict["estimate"], verdict["evidence"]
    target = options["target"]

    def evaluate(advice: str, data: str) -> Step:
        return Step(advice, shlex.join(["python", "-m", "pipeline.evaluate", f"--model={workdir}", data]))

    def again(advice: str, **flags: Any) -> Step:
        kept = [word for word in shlex.split(command) if word.partition("=")[0][2:] not in flags]
        return Step(advice, shlex.join([*kept, *(f"--{flag}={value}" for flag, value in flags.items())]))

    def weak(sign: str) -> bool:
        return evidence[sign] is not None and evidence[sign]["value"] < GOOD

    if found is None:
        return again("If the target's labels are no classes, say so.", target_labels="ignore")
    if verdict["verdict"] == SHIP:
        advice = (
            "Hand over the export. To see when the field changes, put each new batch in the target's place:"
        )
        return evaluate(advice, target)
    if found["accuracy"] >= GOOD or (verdict["labels"] and found["high"] - found["low"] > 0.3):
        return evaluate(f"{_SORT.format(100)} and score the model on them.", "labeled/")
    if verdict["untaught_photographs"] and not any(stage == "teach" for stage, _ in evidence["warnings"]):
        advice = "Photographs need a pretrained network."
        return again(advice, pretrained=TEACHER, pretrained_stem=STEM, image_size="")
    if weak("teacher") and (options["max_latency_ms"] or options["max_parameters"]):
        advice = "The model is too small to follow its teacher. See what it reaches without the budget."
        return again(advice, max_latency_ms="", max_parameters="")
    if weak("source") or weak("teacher") or verdict["labels"]:
        return again("Train for longer.", retrain_steps=4 * verdict["steps"])
    advice = f"{_SORT.format('300 or more')} and learn from them."
    more = {"target": "labeled/", "target_unlabeled": target, "target_labels": "all"}
    return again(advice, **more, workdir=f"{workdir}-labeled")
