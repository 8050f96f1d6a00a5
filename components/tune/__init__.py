"""Scores a table of models alike, chooses one within the budget, and tunes its retraining if asked."""

import json
from collections.abc import Mapping
from pathlib import Path

from components.core.errors import InputError
from components.core.files import read_json
from components.core.records import Choice
from components.core.shared_options import BudgetOptions, RuntimeOptions, SeedOptions
from components.core.stage import Context, Settings, Stage
from components.data.store import usable_part
from components.data.teacher import taught_part
from components.spaces import genotypes_part
from components.training.options import (
    CellOptions,
    PrecisionOptions,
    RetrainOptions,
    TuneOptions,
    supernet_part,
)
from components.training.problem import check_retraining


def _check(context: Context) -> None:
    check_retraining(context)
    if (choose := context.settings[TuneOptions].choose) and not choose.isdecimal():
        raise InputError(
            f"--choose must be the id of a row in the table of models, such as 2; got {choose!r}."
        )
    if context.inputs and (choose or context.settings[BudgetOptions].limited):
        context.start_tensorflow()
        from components.tune.stage import check_table

        check_table(context)


def _digests(settings: Settings, cache: Path, stored: Mapping[str, str]) -> Mapping[str, str]:
    if not (file := settings[TuneOptions].size_from):
        return {}
    try:
        return {"tune_size_from": json.dumps(read_json(Path(file))["model"], sort_keys=True)}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"--tune_size_from={file} must be a run's tune/choice.json: {error}") from None


def _settled(settings: Settings, folder: Path) -> bool:
    """New labels judge the table again. Not so cells, which would each have to train from the start."""
    choice, choose = Choice.read(folder), settings[TuneOptions].choose
    return choose == choice.id if choose else len(choice.frontier) < 2 or bool(choice.model["cells"])


STAGE = Stage(
    "tune",
    (
        *(TuneOptions, CellOptions, BudgetOptions, RetrainOptions),
        *(SeedOptions, PrecisionOptions, RuntimeOptions, "genotype", "search_nodes"),
    ),
    {"ingest": usable_part, "teach": taught_part, "search": supernet_part, "derive": genotypes_part},
    version=5,
    check=_check,
    outside=_digests,
    inherited=_settled,
)
