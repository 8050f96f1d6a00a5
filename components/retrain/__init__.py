"""Trains the chosen network for the target."""

from components.core.shared_options import RuntimeOptions, SeedOptions
from components.core.stage import Stage
from components.training.options import PrecisionOptions, RetrainOptions
from components.training.problem import check_retraining

STAGE = Stage(
    "retrain",
    (RetrainOptions, SeedOptions, PrecisionOptions, RuntimeOptions),
    reads=("ingest", "teach", "derive", "tune"),
    reads_only={"tune": "choice.json"},
    check=check_retraining,
    distributed=True,
)
