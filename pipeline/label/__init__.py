"""Picks the target images that are most worth labeling."""

from pipeline.label.command import SECTIONS, main

__all__ = ["SECTIONS", "main"]
