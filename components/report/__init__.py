"""Writes one self-contained page for deciding whether to ship."""

from components.core.shared_options import RuntimeOptions
from components.core.stage import Stage
from components.training import forecasts

STAGE = Stage(
    "report",
    options=(RuntimeOptions,),
    reads=("ingest", "teach", "search", "derive", "tune", "retrain", "evaluate", "export"),
    tensorflow=False,
    forecast=forecasts.report,
)
