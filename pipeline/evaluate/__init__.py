"""Scores an export on any data, and says whether that has drifted."""

from pipeline.evaluate.command import SECTIONS, main

__all__ = ["SECTIONS", "main"]
