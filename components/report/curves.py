"""Charts of a training stage's `curves.jsonl`, which unlike its history has many lines even in one epoch."""

from pathlib import Path
from typing import Any

from markupsafe import Markup

from components.core.files import read_json_lines
from components.report.charts import line_chart

CELLS = (("normal", "Normal cell"), ("reduce", "Reduction cell"))
# The name of each key's curve, by the chart's title. All but the loss are shares.
_CHARTS = {
    "Loss": {"loss": "training", "validation_loss": "validation", "domain_loss": "domain"},
    "Accuracy": {
        "source_accuracy": "source, training batches",
        "target_accuracy": "target, training batches",
        "validation_accuracy": "validation",
    },
    "Discriminator's accuracy (50% is chance)": {"discriminator_accuracy": "discriminator"},
    "Architecture": {"entropy": "normalized entropy", "parameter_free_share": "parameter-free operations"},
    "Self-training on the target": {
        "pseudo_label_share": "images with a pseudo-label",
        "largest_class_share": "largest predicted class",
    },
}


def training_charts(stage: Path) -> list[Markup]:
    history = _history(stage)
    return [
        line_chart(title, {name: _curve(history, key) for key, name in names.items()}, title != "Loss")
        for title, names in _CHARTS.items()
    ]


def operation_charts(search: Path) -> list[Markup]:
    """Each operation's probability, averaged over a cell's edges."""
    history = _history(search)
    charts = []
    for cell, title in CELLS:
        lines: dict[str, list[tuple[float, float]]] = {}
        for line in history:
            for operation, probability in line.get("operations", {}).get(cell, {}).items():
                lines.setdefault(operation, []).append((line["step"], probability))
        charts.append(line_chart(title, lines, percent=True, whole=True))
    return charts


def _history(stage: Path) -> list[dict[str, Any]]:
    """Logs may have been cleared away."""
    try:
        return read_json_lines(stage / "curves.jsonl")
    except (FileNotFoundError, ValueError):
        return []


def _curve(history: list[dict[str, Any]], key: str) -> list[tuple[float, float]]:
    return [(line["step"], line[key]) for line in history if line.get(key) is not None]
