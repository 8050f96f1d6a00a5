"""Trains the chosen network for the target."""

from components.core.shared_options import RuntimeOptions, SeedOptions, TimeOptions, UpdateOptions
from components.core.stage import Stage, one_file
from components.data.store import usable_part
from components.data.teacher import taught_part
from components.training import forecasts
from components.training.options import LOGS, PrecisionOptions, RetrainOptions
from components.training.problem import check_retraining

STAGE = Stage(
    "retrain",
    (RetrainOptions, SeedOptions, PrecisionOptions, RuntimeOptions, TimeOptions, UpdateOptions),
    reads=("ingest", "teach", "derive", "tune"),
    reads_only={
        "ingest": usable_part,
        "teach": taught_part,
        "derive": one_file("genotype.json"),
        "tune": one_file("choice.json"),
    },
    spare=LOGS,
    version=3,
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
