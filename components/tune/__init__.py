"""Scores a table of models alike, chooses one within the budget, and tunes its retraining if asked."""

import json
from collections.abc import Mapping
from pathlib import Path

from components.core.errors import InputError
from components.core.files import read_json, read_progress
from components.core.shared_options import BudgetOptions, RuntimeOptions, SeedOptions, TimeOptions
from components.core.stage import Settings, Stage
from components.data.store import Dataset, usable_part
from components.data.teacher import taught_part
from components.spaces import genotypes_part
from components.training import forecasts
from components.training.options import (
    CellOptions,
    PrecisionOptions,
    RetrainOptions,
    TuneOptions,
    supernet_part,
)
from components.training.problem import check_retraining


def _check(settings: Settings, data: Dataset | None) -> None:
    check_retraining(settings, data)
    if (choose := settings[TuneOptions].choose) and not choose.isdecimal():
        raise InputError(
            f"--choose must be the id of a row in the table of models, such as 2; got {choose!r}."
        )


def _digests(settings: Settings, cache: Path) -> Mapping[str, str]:
    if not (file := settings[TuneOptions].size_from):
        return {}
    try:
        return {"tune_size_from": json.dumps(read_json(Path(file))["model"], sort_keys=True)}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"--tune_size_from={file} must be a run's tune/choice.json: {error}") from None


def _settled(settings: Settings, folder: Path) -> bool:
    """New labels judge the table again. Not so cells, which would each have to train from the start."""
    choice, choose = read_progress(folder / "choice.json") or {}, settings[TuneOptions].choose
    if choose:
        return choose == choice.get("id")
    return len(choice.get("frontier", ())) < 2 or bool(choice["model"]["cells"])


STAGE = Stage(
    "tune",
    (
        *(TuneOptions, CellOptions, BudgetOptions, RetrainOptions),
        *(SeedOptions, PrecisionOptions, RuntimeOptions, TimeOptions),
    ),
    reads=("ingest", "teach", "search", "derive"),
    reads_only={
        "ingest": usable_part,
        "teach": taught_part,
        "search": supernet_part,
        "derive": genotypes_part,
    },
    spare=("trials.json", "heats.json", "losses.json", "answers.json"),
    version=5,
    limits=("retrain_cells", "retrain_channels"),
    check=_check,
    outside_inputs=_digests,
    foresees=lambda settings: settings[BudgetOptions].limited or bool(settings[TuneOptions].choose),
    caches=True,
    forecast=forecasts.tune,
    continues=True,
    inherited=_settled,
    fixed=("tune_*", "cell_search"),
)
