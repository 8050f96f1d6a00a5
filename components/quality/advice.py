"""The step that follows from a verdict, as a command to copy.

It is worked out when it is shown, since a run folder may move.
"""

import dataclasses
import re
from pathlib import Path

from components.core import text
from components.core.records import Verdict
from components.data.store import Dataset
from components.quality.proof import Tally
from components.quality.verdict import BAR, DO_NOT_SHIP, SHIP

MOST_PICKS = 2000
TITLES = {"ship": "Ship it", "check": "Check it before you ship", "do_not_ship": "Do not ship it"}
_TO_LEARN = 20  # picks
_MOST_ASKED = 300  # test picks


@dataclasses.dataclass(frozen=True)
class Step:
    advice: str
    command: str


def tests_for(verdict: Verdict) -> int:
    """The test labels to ask for. A model that they have refuted is about to be replaced."""
    fewest = max(0, Tally().needed(BAR) - verdict.labels)
    return fewest if verdict.verdict == DO_NOT_SHIP or verdict.needed is None else verdict.needed


def next_step(verdict: Verdict, data: Dataset, command: str, workdir: Path) -> Step:
    """`command` makes the whole run."""

    def step(advice: str, module: str, *words: str) -> Step:
        return Step(advice, text.command(module, *words))

    if verdict.verdict == SHIP:
        advice = "Hand over the export. To see when the field changes, give this command each new batch:"
        return step(advice, "evaluate", f"--model={workdir}", data.summary.target.name)
    if data.classes_differ and not data.subset("target", "train").labeled:
        kept = re.sub(r" --target_labels=\w+", "", command)
        return Step("If the labels of your images are no classes, say so.", f"{kept} --target_labels=ignore")

    train, needed = data.subset("target", "train"), tests_for(verdict)
    count, spare = min(_TO_LEARN, len(train) - len(train.labeled)), len(data.untested())
    if not count + (tests := min(needed, spare, _MOST_ASKED)):
        advice = "See the reasons. No image is left to label, so add some to the target, and update:"
        return step(advice, "run", f"--workdir={workdir}", "--update")
    advice = f"Label {count + tests:,} pictures: {count} to teach the model, and {tests} to test it."
    advice += " To prove it will take more images than the target has." * (spare < needed)
    return step(
        advice, "label", f"--workdir={workdir}", f"--count={count}", f"--test_count={tests}", "--serve"
    )
