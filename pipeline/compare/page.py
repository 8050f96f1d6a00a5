"""The comparison as a page, and as lines for the terminal."""

from pathlib import Path
from typing import Any

from markupsafe import Markup

from components.core.text import duration, number, percent, table
from components.data.store import Dataset
from components.report.charts import interval_plot, latency_plot
from components.report.latent import latent_plots
from components.report.page import write_page

GROUPS = {"cells": "Did the search help?", "weights": "Did adapting the weights help?"}
_LATENT_SPACES = {
    "source": "Search on the source alone",
    "adaptnas_s": "AdaptNAS-S",
    "adaptnas_c": "AdaptNAS-C",
}


def write(path: Path, comparison: dict[str, Any], data: Dataset) -> None:
    arms = comparison["arms"]
    groups = [
        {
            "name": group,
            "question": question,
            "arms": members,
            "differences": [
                each for each in comparison["differences"] if arms[each["arm"]]["group"] == group
            ],
            "cost_plot": _cost_plot(members),
            "plot": interval_plot(
                f"Accuracy on the {comparison['domain']}, with 95% intervals",
                {arm["title"]: (arm["accuracy"], *arm["interval"]) for arm in members if arm["interval"]},
            ),
        }
        for group, question in GROUPS.items()
        if (members := [arm for arm in arms.values() if arm["group"] == group])
    ]
    runs = {run["folder"]: run for arm in arms.values() for run in arm["runs"]}
    searches = {(run["search_method"], run["seed"]): run for run in runs.values() if run.get("distance")}
    write_page(
        path,
        Path(__file__).with_name("comparison.html"),
        comparison=comparison,
        groups=groups,
        runs=list(runs.values()),
        searches=list(searches.values()),
        latent=_latent_spaces(path.parent, list(runs.values()), data),
    )


def text(comparison: dict[str, Any]) -> str:
    rows = [("arm", "runs", "accuracy", "95% interval", "parameters", "latency (ms)", "search", "selection")]
    for name, arm in comparison["arms"].items():
        accuracy = percent(arm["accuracy"]), " to ".join(map(percent, arm["interval"] or ()))
        costs = number(arm["parameters"]), number(arm["latency_ms"])
        times = duration(arm["search_seconds"]), duration(arm["race_seconds"])
        rows.append((name, f"{arm['finished']} of {len(arm['runs'])}", *accuracy, *costs, *times))
    lines = [table(rows), "", *(each["sentence"] for each in comparison["differences"])]
    if not comparison["test_images"]:
        lines.append(f"Accuracy is unknown: no test image of the {comparison['domain']} has a label.")
    return "\n".join(lines)


def _cost_plot(arms: list[dict[str, Any]]) -> Markup:
    points = [
        (run["latency_ms"], run["accuracy"], arm["title"], f"{arm['title']}, seed {run['seed']}")
        for arm in arms
        for run in arm["runs"]
        if run.get("accuracy") is not None
    ]
    colors = {arm["title"]: f"c{index}" for index, arm in enumerate(arms)}
    title = "Each run's accuracy, against its latency"
    return latency_plot(title, points, colors, named=False) if points else Markup()


def _latent_spaces(root: Path, runs: list[dict[str, Any]], data: Dataset) -> list[dict[str, Any]]:
    """Each method's first finished search: no seed is picked for its looks."""
    spaces = []
    for method, title in _LATENT_SPACES.items():
        run = next((run for run in runs if run.get("search_method") == method), None)
        if run and (plots := latent_plots(root / run["folder"] / "search", data)):
            spaces.append({"title": title, "seed": run["seed"], "plots": plots})
    return spaces[:2]  # side by side; AdaptNAS-C only stands in for one that did not run
