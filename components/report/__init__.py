"""Writes one self-contained page for deciding whether to ship."""

from components.core.shared_options import RuntimeOptions
from components.core.stage import Stage, whole

_READ = ("ingest", "teach", "search", "derive", "tune", "retrain", "evaluate", "export")

STAGE = Stage("report", (RuntimeOptions,), dict.fromkeys(_READ, whole), runs_on="numpy")
