"""Chooses the network, within the budget, and tunes the retraining, or passes the options through."""

import dataclasses

from components.core.options import Options, option
from components.core.shared_options import BudgetOptions, RuntimeOptions, SeedOptions, TimeOptions
from components.core.stage import Stage
from components.data.store import usable_part
from components.data.teacher import taught_part
from components.selection.rivals import cells_part
from components.training import forecasts
from components.training.options import CellOptions, PrecisionOptions, RetrainOptions
from components.training.problem import check_retraining


@dataclasses.dataclass(frozen=True)
class TuneOptions(Options):
    """Short trainings that choose the model and, if asked, its hyperparameters."""

    prefix = "tune_"

    trials: int = option(
        0,
        "Trials of hyperparameters, of which the first has the options as given. 0 tunes nothing.",
        low=0,
        high=1000,
    )
    steps: int | None = option(
        None,
        "Steps in a trial; by default a quarter of the retraining's, and for a candidate up to 400.",
        low=1,
    )
    race: bool = option(
        False,
        "Lets the derived cell's rivals enter the selection, and widens a cell of few nodes.",
    )
    latency_ms: float | None = option(
        None,
        "Fits the network to this latency, or as near as it can. Unlike --max_latency_ms, it blocks nothing.",
        low=0,
    )
    size_from: str | None = option(
        None,
        "An earlier run's tune/choice.json, whose model is then taken without a selection.",
        hashed=False,
        path=True,
    )


STAGE = Stage(
    "tune",
    (
        TuneOptions,
        CellOptions,
        BudgetOptions,
        RetrainOptions,
        SeedOptions,
        PrecisionOptions,
        RuntimeOptions,
        TimeOptions,
    ),
    reads=("ingest", "teach", "derive"),
    reads_only={"ingest": usable_part, "teach": taught_part, "derive": cells_part},
    spare=("trials.json", "heats.json", "losses.json"),
    version=4,
    limits=("retrain_cells", "retrain_channels"),
    check=check_retraining,
    foresees=lambda settings: settings[BudgetOptions].limited,
    caches=True,
    forecast=forecasts.tune,
    inherited=True,
    fixed=("tune_*", "cell_search"),
)
