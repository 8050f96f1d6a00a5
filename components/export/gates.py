"""The limits that a model must meet to be exported."""

from pathlib import Path
from typing import Any

from components.core.errors import GateError
from components.core.shared_options import BudgetOptions
from components.export import without_labels
from export.latency import Latency, measure_latency

_TIMINGS = 3


def check_accuracy(metrics: dict[str, Any], domain: str, floor: float | None) -> None:
    if floor is None:
        return
    score = metrics["validation"][domain]["usable"]
    if score["accuracy"] is None:
        raise without_labels(domain)
    if score["accuracy"] < floor:
        raise GateError(
            f"Export blocked: validation accuracy on the {domain} is {score['accuracy']:.4f} "
            f"({score['correct']} of {score['count']} images), below --min_accuracy={floor:g}. "
            "Train longer or with more labels, or lower the floor."
        )


def check_parameters(parameters: int, budget: BudgetOptions) -> None:
    if budget.max_parameters is not None and parameters > budget.max_parameters:
        raise GateError(
            f"Export blocked: the model has {parameters:,} parameters, above "
            f"--max_parameters={budget.max_parameters}. Raise the limit, or run --stage=all with it, "
            "so that tune picks a network that fits."
        )


def checked_latency(path: Path, budget: BudgetOptions) -> Latency:
    """Times the file. A busy machine only ever adds time, so a miss is measured again."""
    for _ in range(_TIMINGS):
        latency = measure_latency(path, budget.latency_threads)
        if budget.max_latency_ms is None or latency.median_ms <= budget.max_latency_ms:
            return latency
    raise GateError(
        f"Export blocked: one image takes {latency.median_ms:.3g} ms (median; 95th percentile "
        f"{latency.p95_ms:.3g} ms; {latency.threads} thread(s) of {latency.cpu}), above "
        f"--max_latency_ms={budget.max_latency_ms:g}. Try again on an idle machine, raise the limit, or run "
        "--stage=all with it, so that tune picks a network that fits."
    )
