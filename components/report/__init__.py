"""Writes one self-contained page for deciding whether to ship."""

from components.core.stage import Stage

STAGE = Stage(
    "report",
    options=(),
    reads=("ingest", "teach", "search", "derive", "tune", "retrain", "evaluate", "export"),
    tensorflow=False,
)
