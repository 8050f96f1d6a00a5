"""The race of networks on pretrained stems: each contestant's score against its latency."""

from typing import Any

from markupsafe import Markup

from components.report.charts import numbered_points


def race_plot(race: dict[str, Any]) -> Markup:
    def group(index: int, contestant: dict[str, Any]) -> str:
        cells = "with cells" if contestant["choice"]["retrain_cells"] else "no cells"
        return "chosen" if index == race["winner"] else cells

    points = [
        (each["latency_ms"], each["score"], group(index, each), each["title"])
        for index, each in enumerate(race["contestants"])
    ]
    colors = {"no cells": "c0", "with cells": "c1", "chosen": "c2"}
    return numbered_points(f"{race['score'].capitalize()}, against latency", points, colors, "ms an image")
