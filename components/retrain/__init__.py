"""Trains the chosen network for the target."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from components.core.files import read_json
from components.core.shared_options import RuntimeOptions, SeedOptions, TimeOptions, UpdateOptions
from components.core.stage import Stage, one_file
from components.data.store import usable_part
from components.data.teacher import taught_part
from components.training import forecasts
from components.training.options import LOGS, PrecisionOptions, RetrainOptions, supernet_part
from components.training.problem import check_retraining


def _chosen(folder: Path, checksums: Mapping[str, str]) -> Any:
    """The table's other rows do not matter."""
    choice = read_json(folder / "choice.json")
    return [choice["model"], choice["options"]] if "frontier" in choice else checksums["choice.json"]


STAGE = Stage(
    "retrain",
    (RetrainOptions, SeedOptions, PrecisionOptions, RuntimeOptions, TimeOptions, UpdateOptions),
    reads=("ingest", "teach", "search", "derive", "tune"),
    reads_only={
        "ingest": usable_part,
        "teach": taught_part,
        "search": supernet_part,
        "derive": one_file("genotype.json"),
        "tune": _chosen,
    },
    spare=LOGS,
    version=4,
    check=check_retraining,
    distributed=True,
    caches=True,
    forecast=forecasts.retrain,
    continues=True,
    fixed=(
        *("retrain_cells", "retrain_channels", "retrain_reductions", "retrain_stem", "retrain_standardize"),
        *("retrain_*steps", "retrain_epochs"),  # --update_share takes their place
    ),
)
