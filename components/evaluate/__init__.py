"""Scores the final network on both domains."""

from components.core.stage import Stage
from components.data.store import scored_part
from components.data.teacher import taught_part

STAGE = Stage(
    "evaluate",
    options=(),
    reads=("ingest", "teach", "retrain"),
    reads_only={"ingest": scored_part, "teach": taught_part},
)
