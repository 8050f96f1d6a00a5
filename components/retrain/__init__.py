"""Trains the chosen network for the target."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from components.core.records import Choice
from components.core.shared_options import RuntimeOptions, SeedOptions, UpdateOptions
from components.core.stage import Stage, one_file
from components.data.store import usable_part
from components.data.teacher import taught_part
from components.training.options import PrecisionOptions, RetrainOptions, supernet_part
from components.training.problem import check_retraining


def _chosen(folder: Path, checksums: Mapping[str, str]) -> Any:
    """The table's other rows do not matter."""
    choice = Choice.read(folder)
    return [choice.model, choice.options] if choice.frontier else checksums[Choice.FILE]


STAGE = Stage(
    "retrain",
    (RetrainOptions, SeedOptions, PrecisionOptions, RuntimeOptions, UpdateOptions),
    {
        "ingest": usable_part,
        "teach": taught_part,
        "search": supernet_part,
        "derive": one_file("genotype.json"),
        "tune": _chosen,
    },
    version=4,
    check=check_retraining,
    runs_on="workers",
)
