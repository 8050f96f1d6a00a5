"""Trains the chosen network for the target."""

from components.shared_options import RuntimeOptions, SeedOptions
from components.stage import Stage
from components.training.options import PrecisionOptions, RetrainOptions
from components.training.plan import check_retraining

STAGE = Stage(
    "retrain",
    (RetrainOptions, SeedOptions, PrecisionOptions, RuntimeOptions),
    reads=("ingest", "teach", "derive", "tune"),
    reads_only={"tune": "choice.json"},
    check=check_retraining,
    distributed=True,
)
