"""Scores the final network on both domains."""

from components.core.stage import Stage

STAGE = Stage("evaluate", options=(), reads=("ingest", "teach", "retrain"))
