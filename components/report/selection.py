"""What the brackets of the selection show."""

from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from components.report.charts import numbered_points

_SEARCHED = ("first", "likely")  # origins of cells
_COLORS = {"frozen": "c0", "with cells": "c1", "chosen": "c2", "fine-tuned": "c3"}


def bracket_plot(bracket: Mapping[str, Any]) -> Markup | None:
    def group(index: int, model: Mapping[str, Any]) -> str:
        kind = (
            "with cells"
            if model["cells"]
            else "fine-tuned"
            if model["trainable_from"] < model["cut"]
            else "frozen"
        )
        return "chosen" if index == bracket["winner"] else kind

    points = [
        (x["latency_ms"], x["score"], group(index, x["model"]), x["title"])
        for index, x in enumerate(bracket["candidates"])
    ]
    if any(None in each for each in points):
        return None
    colors = {name: color for name, color in _COLORS.items() if any(name == each[2] for each in points)}
    return numbered_points(f"{bracket['judge'].capitalize()}, against latency", points, colors, "ms an image")


def bought(brackets: Sequence[Mapping[str, Any]]) -> str | None:
    """What a search bought, from the bracket in which its cells met those that need none."""
    for bracket in brackets:
        origins = [each["origin"] for each in bracket["candidates"]]
        if set(_SEARCHED) & set(origins) and set(origins) - {*_SEARCHED, None}:
            outcome = "won against" if origins[bracket["winner"]] in _SEARCHED else "lost to"
            return f"The supernet's cells {outcome} cells that need no search, in {bracket['judge']}."
    return None
