"""Scores the final network on both domains, and says whether to ship it."""

from pathlib import Path

from components.core.console import say
from components.core.records import Ingested, Summary
from components.core.shared_options import RuntimeOptions
from components.core.stage import Context, Part, Stage, whole
from components.core.text import printable
from components.data.store import scored_part
from components.data.teacher import taught_part
from components.quality.options import RequirementOptions
from components.training.options import RetrainOptions

_ENOUGH_FOR_A_SHARE = 30  # labels


def doubts(stage: str, folder: Path) -> list[str]:
    """The warnings that the verdict weighs. Most of ingest's are harmless, and some know hidden labels."""
    return Ingested.read(folder).doubts if stage == "ingest" else Summary.read(folder).warnings


def _with_doubts(stage: str, part: Part = lambda folder, checksums: []) -> Part:
    return lambda folder, checksums: [*part(folder, checksums), *doubts(stage, folder)]


def _check(context: Context) -> None:
    """Also says what the proof of each recall will cost. Picked labels are no guide to a class's share."""
    if not (context.inputs and context.settings[RequirementOptions].min_recall):
        return
    from components.quality import recall  # slow to import

    data = context.data
    labels = data.subset("target", "test").labeled.labels
    labels = labels if len(labels) >= _ENOUGH_FOR_A_SHARE else data.subset("source", "train").labeled.labels
    for label, share in context.settings[RequirementOptions].recalls(data.classes).items():
        say(printable(recall.cost(data.classes[label], share, float((labels == label).mean()))))


STAGE = Stage(
    "evaluate",
    (RequirementOptions, RetrainOptions, RuntimeOptions),
    {
        "ingest": _with_doubts("ingest", scored_part),
        "teach": _with_doubts("teach", taught_part),
        "search": _with_doubts("search"),
        "tune": _with_doubts("tune"),
        "retrain": whole,
    },
    version=3,
    check=_check,
)
