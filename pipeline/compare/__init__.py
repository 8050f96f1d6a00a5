"""Shows whether the search and the adaptation helped."""

from pipeline.compare.command import main

__all__ = ["main"]
