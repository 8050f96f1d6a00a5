"""From the finished runs to the content of `comparison.json`."""

import dataclasses
import functools
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from components.core.errors import RunError
from components.core.records import Card, Metrics, Searched, Summary
from components.data.store import Dataset
from components.quality.stored import Stored
from export import latency
from pipeline.compare import uncertainty
from pipeline.compare.arms import ARMS
from pipeline.compare.uncertainty import Interval
from pipeline.engine.request import Request


def findings(
    arms: Mapping[str, Sequence[Request]], failures: Mapping[Path, RunError], data: Dataset
) -> dict[str, Any]:
    """`arms` holds each arm's runs, a seed each."""
    domain = _scored_domain(next(iter(arms.values()))[0].options, data)
    figures = functools.cache(_figures)
    results, tables, worth = {}, {}, 0.0
    for name, requests in arms.items():
        runs, rows = [], []
        for request in requests:
            path, options = request.folder.path, request.options
            run = {"seed": options["seed"], "folder": path.name, "error": None}
            if path in failures:
                run["error"] = str(failures[path])
            else:
                run |= figures(path, domain, options["latency_threads"])
            if run.get("accuracy") is not None:
                test = Stored.of(path / "evaluate", data).scored(domain, "test")
                rows.append(test.right[test.scored])
                worth = test.tally().worth
            runs.append(run)
        if rows:
            tables[name] = np.stack(rows)
        accuracy = uncertainty.accuracy(tables[name], worth) if rows else None
        results[name] = _arm(name, requests[0].options["genotype"], runs, accuracy)
    return {
        "domain": domain,
        "test_images": len(data.scoring_subset(domain, "test").labeled),
        "arms": results,
        "differences": _differences(tables, worth),
    }


def _scored_domain(options: Mapping[str, Any], data: Dataset) -> str:
    """The target, unless it has other classes and the models are trained for the source's."""
    for_source = options["retrain_on"] == "source" or not len(data.subset("target", "train").labeled)
    return "source" if data.classes_differ and for_source else "target"


def _figures(run: Path, domain: str, latency_threads: int) -> dict[str, Any]:
    metrics = Metrics.read(run / "evaluate")
    search = Searched.read(run / "search") if (run / "search").exists() else None
    trained = (run / stage for stage in ("teach", "search", "tune", "retrain", "evaluate"))
    return {
        "accuracy": metrics[domain].accuracy,
        "interval": metrics[domain].interval,
        "parameters": metrics.parameters,
        # Timed again, because other arms may have been training when the export was.
        "latency_ms": latency.measure_latency(run / "export" / "model.onnx", latency_threads).median_ms,
        "search_method": search and search.method,
        "search_seconds": search and search.seconds,
        "race_seconds": Summary.read(run / "tune").seconds,
        "distance": search and search.distance,
        "genotype": Card.read(run / "export").genotype,
        "warnings": [text for stage in trained if stage.exists() for text in Summary.read(stage).warnings],
    }


def _arm(
    name: str, cell: str | None, runs: list[dict[str, Any]], accuracy: Interval | None
) -> dict[str, Any]:
    def known(key: str) -> list[Any]:
        return [run[key] for run in runs if run.get(key) is not None]

    return {
        "group": ARMS[name].group,
        "title": ARMS[name].title,
        "cell": cell or next(iter(known("search_method")), None),
        "finished": len(runs) - len(known("error")),
        "accuracy": accuracy.value if accuracy else None,
        "interval": [accuracy.low, accuracy.high] if accuracy else None,
        "seed_deviation": statistics.stdev(known("accuracy")) if len(known("accuracy")) > 1 else None,
        **{
            key: statistics.fmean(known(key)) if known(key) else None
            for key in ("parameters", "latency_ms", "search_seconds", "race_seconds")
        },
        "runs": runs,
    }


def _differences(tables: Mapping[str, np.ndarray], worth: float) -> list[dict[str, Any]]:
    """Within each group, the first arm that has a score against each of the others."""
    found = []
    for group in dict.fromkeys(ARMS[name].group for name in tables):
        first, *others = (name for name in tables if ARMS[name].group == group)
        for other in others:
            gap = uncertainty.difference(tables[first], tables[other], worth)
            seeds = min(len(tables[first]), len(tables[other]))
            verdict, sentence = _verdict(ARMS[first].title, ARMS[other].title, gap, seeds)
            words = {"arm": first, "baseline": other, "verdict": verdict, "sentence": sentence}
            found.append(words | dataclasses.asdict(gap))
    return found


def _verdict(arm: str, baseline: str, gap: Interval, seeds: int) -> tuple[str, str]:
    points = f"{100 * gap.value:+.1f} points, 95% interval {100 * gap.low:+.1f} to {100 * gap.high:+.1f}"
    if gap.low <= 0 <= gap.high:
        return "within_noise", f"{arm} against {baseline}: the difference is within the noise ({points})."
    if seeds < 2:
        return "undecided", f"{arm} against {baseline}: one seed cannot tell this from luck ({points})."
    if gap.value > 0:
        return "better", f"{arm} against {baseline}: {arm} wins ({points})."
    return "worse", f"{arm} against {baseline}: the baseline wins ({points})."
