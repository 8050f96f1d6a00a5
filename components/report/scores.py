"""One domain's test results, cut down to what a page can show."""

from typing import Any

from components.data.store import Dataset
from components.report import pictures
from components.report.charts import interval_plot

_MOST_CLASSES = 20  # in a table or a plot
_MOST_PAIRS = 10


def details(score: dict[str, Any], data: Dataset, domain: str) -> dict[str, Any]:
    """What the template needs beyond `score`, the domain's entry in `metrics.json`."""
    names, confusion = list(score["per_class"]), score["confusion"]
    recalls = {
        name: (each["recall"], *each["interval"])
        for name, each in score["per_class"].items()
        if each["count"]
    }
    title = "Recall by class, with 95% intervals"
    if len(recalls) > _MOST_CLASSES:
        title = f"Recall of the {_MOST_CLASSES} weakest of {len(recalls):,} classes"
        recalls = dict(sorted(recalls.items(), key=lambda item: item[1])[:_MOST_CLASSES])
    pairs = [
        (count, label, other)
        for label, row in confusion.items()
        for other, count in row.items()
        if other != label
    ]
    return {
        "names": names,
        "recall_plot": interval_plot(title, recalls),
        "map": pictures.confusion_map(confusion, names) if len(names) > _MOST_CLASSES else None,
        "pairs": sorted(pairs, key=lambda pair: -pair[0])[:_MOST_PAIRS],
        "mistakes": [(pictures.scored_image(data, domain, each["row"]), each) for each in score["mistakes"]],
    }
