"""One domain's test results, cut down to what a page can show."""

from collections.abc import Mapping
from typing import Any

from components.report import pictures
from components.report.charts import interval_plot

_MOST_CLASSES = 20  # in a table or a plot
_MOST_PAIRS = 10


def details(score: dict[str, Any]) -> dict[str, Any]:
    """What the template needs beyond `score`, a domain's entry in `metrics.json`."""
    confusion = score["confusion"]
    names = list(dict.fromkeys([*score["per_class"], *(name for row in confusion.values() for name in row)]))
    recalls = {
        name: (each["recall"], *each["interval"])
        for name, each in score["per_class"].items()
        if each["count"]
    }
    title = "Recall by class, with 95% intervals"
    if len(recalls) > _MOST_CLASSES:
        title = f"Recall of the {_MOST_CLASSES} weakest of {len(recalls):,} classes"
        recalls = dict(sorted(recalls.items(), key=lambda item: item[1])[:_MOST_CLASSES])
    return {
        "names": names,
        "recall_plot": interval_plot(title, recalls),
        "map": pictures.confusion_map(confusion, names) if len(names) > _MOST_CLASSES else None,
        "pairs": commonest_confusions(confusion)[:_MOST_PAIRS],
    }


def commonest_confusions(confusion: Mapping[str, Mapping[str, int]]) -> list[tuple[int, str, str]]:
    """Each count, with the label and the answer."""
    pairs = ((count, label, answer) for label, row in confusion.items() for answer, count in row.items())
    return sorted((pair for pair in pairs if pair[1] != pair[2]), key=lambda pair: -pair[0])
