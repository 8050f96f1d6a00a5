"""The step that follows from a verdict, as a command to copy.

It is worked out when it is shown, since a run folder may move.
"""

import dataclasses
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from components.assessment import recall
from components.assessment.verdict import CONVINCING, GOOD, SHIP
from components.core.shared_options import COMMITTEE

MOST_PICKS = 2000
TITLES = {"ship": "Ship it", "check": "Check it before you ship", "do_not_ship": "Do not ship it"}
_THEN = "Label them in picks.html, then add --target_labels_from=picks.csv to the run's command."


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

    def label(advice: str, count: int, tests: int) -> Step:
        flags = [f"--workdir={workdir}", f"--count={count}", f"--test_count={tests}", "--output=picks.csv"]
        return Step(f"{advice} {_THEN}", shlex.join(["python", "-m", "pipeline.label", *flags]))

    def again(advice: str, **flags: Any) -> Step:
        kept = [word for word in shlex.split(command) if word.partition("=")[0][2:] not in flags]
        return Step(advice, shlex.join([*kept, *(f"--{flag}={value}" for flag, value in flags.items())]))

    def weak(sign: str) -> bool:
        return bool(evidence.get(sign)) and evidence[sign]["value"] < (
            CONVINCING if sign == "independent" else GOOD
        )

    if found is None:
        return again("If the labels of your images are no classes, say so.", target_labels="ignore")
    if verdict["verdict"] == SHIP:
        advice = "Hand over the export. To see when the field changes, give this command each new batch:"
        return evaluate(advice, target)
    if required := evidence.get("required"):
        tests = max(recall.picks_for(each["share"], each["prevalence"]) for each in required.values())
        advice = "Pick images that teach the model and set its decision, and random ones to prove the recall."
        return label(advice, 100, min(max(tests - evidence["labels"], 50), MOST_PICKS))
    if found["accuracy"] >= GOOD or (verdict["labels"] and found["high"] - found["low"] > 0.3):
        return label("Pick images that teach the model, and random ones that score it.", 50, 100)
    if verdict["untaught_photographs"] and not any(stage == "teach" for stage, _ in evidence["warnings"]):
        networks = "auto" if options["pretrained"] == "none" else ",".join(COMMITTEE.values())
        return again("Photographs need pretrained networks.", pretrained=networks, image_size="")
    if (
        weak("teacher")
        and not weak("independent")
        and (options["max_latency_ms"] or options["max_parameters"])
    ):
        advice = "The model is too small for what it was taught. See what it reaches without the budget."
        return again(advice, max_latency_ms="", max_parameters="")
    if verdict["steps"] and weak("source"):
        return again(
            "It has not even learned the original images. Train for longer.",
            retrain_steps=4 * verdict["steps"],
        )
    return label("It needs labels on your images. Pick the images that teach it most.", 200, 50)
