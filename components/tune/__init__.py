"""Chooses the network, within the budget, and tunes the retraining, or passes the options through."""

import dataclasses

from components.core.errors import InputError
from components.core.options import Options, option
from components.core.shared_options import BudgetOptions, RuntimeOptions, SeedOptions, TimeOptions
from components.core.stage import Settings, Stage
from components.data.store import Dataset, usable_part
from components.data.teacher import taught_part
from components.training import forecasts
from components.training.options import PrecisionOptions, RetrainOptions
from components.training.problem import check_retraining, expected_problem
from components.training.rivals import cells_part


@dataclasses.dataclass(frozen=True)
class TuneOptions(Options):
    """Short retrainings that choose the learning rate, the regularisers and the strength of adaptation."""

    prefix = "tune_"

    trials: int = option(
        0, "Trials, of which the first has the options as given. 0 tunes nothing.", low=0, high=1000
    )
    steps: int | None = option(
        None,
        "Steps in a trial; by default a quarter of the retraining's, in the race of cells up to 400. "
        "In the race of stems, half, up to 300.",
        low=1,
    )
    race: bool = option(
        False,
        "Races the derived cell against its rivals and, under a budget, the winner at other depths.",
    )
    latency_ms: float | None = option(
        None,
        "Fits the network to this latency, or as near as it can. Unlike --max_latency_ms, it blocks nothing.",
        low=0,
    )
    needs_cells: bool = option(False, "Leaves networks without cells out of the race of stems.")
    max_cells: int | None = option(
        None,
        "The most cells in a race; by default --retrain_cells, if you give it.",
        low=1,
    )
    max_channels: int | None = option(
        None, "Their most channels; by default --retrain_channels, if you give it.", low=2
    )
    size_from: str | None = option(
        None,
        "An earlier run's tune/choice.json, whose network is then taken without a timing.",
        hashed=False,
        path=True,
    )


def _check(settings: Settings, data: Dataset | None) -> None:
    check_retraining(settings, data)
    if (
        data
        and settings[TuneOptions].trials
        and not expected_problem(settings[RetrainOptions], data).validation
    ):
        raise InputError(
            "Tuning needs validation images, and the data is too small to have any. Use --tune_trials=0."
        )


STAGE = Stage(
    "tune",
    (TuneOptions, BudgetOptions, RetrainOptions, SeedOptions, PrecisionOptions, RuntimeOptions, TimeOptions),
    reads=("ingest", "teach", "derive"),
    reads_only={"ingest": usable_part, "teach": taught_part, "derive": cells_part},
    spare=("trials.json", "heats.json", "losses.json"),
    version=2,  # 1 scored the source where it trained on that alone, and trusted any lead without labels
    check=_check,
    foresees=lambda settings: settings[BudgetOptions].limited,
    caches=True,
    forecast=forecasts.tune,
    inherited=True,
    fixed=("tune_*",),
)
