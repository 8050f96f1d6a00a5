"""Scores the final network on both domains, and says whether to ship it."""

from pathlib import Path

from components.assessment.options import RequirementOptions
from components.core.files import read_json
from components.core.shared_options import RuntimeOptions
from components.core.stage import Part, Settings, Stage
from components.data.store import Dataset, scored_part
from components.data.teacher import taught_part
from components.training import forecasts

CHOOSERS = ("search", "tune")  # read only for their warnings


def doubts(stage: str, folder: Path) -> list[str]:
    """The warnings that the verdict weighs. Most of ingest's are harmless, and some know hidden labels."""
    return read_json(folder / "summary.json").get("doubts" if stage == "ingest" else "warnings", [])


def _with_doubts(stage: str, part: Part = lambda folder, checksums: []) -> Part:
    return lambda folder, checksums: [*part(folder, checksums), *doubts(stage, folder)]


def _check(settings: Settings, data: Dataset | None) -> None:
    if data:
        settings[RequirementOptions].recalls(data.classes)


STAGE = Stage(
    "evaluate",
    options=(RequirementOptions, RuntimeOptions),
    reads=("ingest", "teach", *CHOOSERS, "retrain"),
    reads_only={
        "ingest": _with_doubts("ingest", scored_part),
        "teach": _with_doubts("teach", taught_part),
        **{name: _with_doubts(name) for name in CHOOSERS},
    },
    forecast=forecasts.evaluate,
    check=_check,
    foresees=lambda settings: bool(settings[RequirementOptions].min_recall),
    version=3,
    continues=True,
    caches=True,
)
