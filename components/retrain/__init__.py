"""Trains the chosen network for the target."""

from components.core.shared_options import RuntimeOptions, SeedOptions
from components.core.stage import Stage, one_file
from components.data.store import usable_part
from components.data.teacher import taught_part
from components.training.options import LOGS, PrecisionOptions, RetrainOptions
from components.training.problem import check_retraining

STAGE = Stage(
    "retrain",
    (RetrainOptions, SeedOptions, PrecisionOptions, RuntimeOptions),
    reads=("ingest", "teach", "derive", "tune"),
    reads_only={
        "ingest": usable_part,
        "teach": taught_part,
        "derive": one_file("genotype.json"),
        "tune": one_file("choice.json"),
    },
    spare=LOGS,
    check=check_retraining,
    distributed=True,
    caches=True,
)
