"""The table of models as a picture."""

from markupsafe import Markup

from components.core.records import Choice
from components.report.charts import named_points


def plot(choice: Choice, judge: str) -> Markup:
    points = [
        (row.median_ms, row.score or 0, "chosen" if row.id == choice.id else "other rows", row.id)
        for row in choice.frontier
    ]
    colors = {"other rows": "c0", "chosen": "c2"}
    return named_points(f"{judge.capitalize()}, against latency", points, colors, "ms an image")
