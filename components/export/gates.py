"""The limits that a model must meet to be exported."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from components.core.errors import GateError
from components.core.records import Estimate, Metrics, Trained, Update, Verdict
from components.core.shared_options import BudgetOptions
from components.core.stage import Context
from components.core.text import printable
from components.quality import promotion
from components.quality.advice import Step
from components.quality.proof import Tally
from components.quality.verdict import VERDICTS
from components.selection.budget import identity, timed
from export.latency import Latency

_SHOWN = 20
FEW_IMAGES = 30  # for a gate to be sure


def check_verdict(found: Verdict, required: str, step: Step) -> None:
    if VERDICTS.index(found.verdict) > VERDICTS.index(required):
        lines = [
            f"Export blocked: the verdict is {found.verdict}, and --require_verdict={required}.",
            *(f"  {printable(reason)}" for reason in found.reasons),
            "To get the export and the report all the same, end the command with --require_verdict=.",
            f"Next: {step.advice}\n  {step.command}",
        ]
        raise GateError("\n".join(lines))


def check_update(update: Update | None, insisted: bool, table: Path | None = None) -> list[str]:
    """`table` is the run's copy of the labels that were given last."""
    if not update or not (update.worse or update.doubted):
        return []
    doubted = update.doubted
    if insisted:
        worse = f"The model is worse than version {update.parent}"
        found = worse if update.worse else "Its labels contradict earlier ones"
        return [f"{found}, and it was exported by --accept_worse."]
    lines = [promotion.headline(update), *(f"  {each}" for each in promotion.figures(update))] * update.worse
    if doubted:
        lines += [
            f"The new labels contradict your earlier ones on the same or similar images ({len(doubted):,}):",
            *(
                "  {path}: labeled {label!r}, but {expected!r} by the earlier labels".format(**each)
                for each in doubted[:_SHOWN]
            ),
            *["  evaluate/metrics.json lists them all, under update.doubted."] * (len(doubted) > _SHOWN),
        ]
    lines.append("The earlier export stays. Check the new labels and images; to insist, add --accept_worse.")
    if table:
        lines.append(
            f"A later table overrules the labels that it fills in. To withdraw the last, remove {table}."
        )
    raise GateError("Export blocked. " + "\n".join(map(printable, lines)))


def check_accuracy(metrics: Metrics, tested: Estimate | None, domain: str, floor: float | None) -> list[str]:
    """Warns if the model passes on too few labels to be sure. `tested` is the verdict's estimate."""
    if floor is None:
        return []
    score = metrics.validation[domain].usable
    if tested and tested.accuracy < tested.high <= floor:
        raise GateError(
            f"Export blocked: test accuracy is {tested.accuracy:.1%}, which refutes "
            f"--min_accuracy={floor:g}. Give more training labels, or lower the floor."
        )
    if score["accuracy"] is None or (tested and tested.low >= floor > score["accuracy"]):
        return []
    low, high = score["interval"]
    basis, span = f"{score['correct']} of {score['count']} images", f"95% interval {low:.0%} to {high:.0%}"
    few = score["count"] < FEW_IMAGES or low < floor <= high
    doubt = f" These are too few labels to be sure ({span})." if few else ""
    if score["accuracy"] < floor:
        raise GateError(
            f"Export blocked: validation accuracy on the {domain} is {score['accuracy']:.4f} ({basis}), "
            f"below --min_accuracy={floor:g}.{doubt} Train longer or with more labels, or lower the floor."
        )
    return [f"--min_accuracy={floor:g} passed on {basis}.{doubt}"] if few else []


def check_recall(required: Mapping[str, Mapping[str, Any]]) -> None:
    """Only test labels that refute a recall block the export. Too few to prove it leave a `check`."""
    for name, each in required.items():
        if Tally(each["found"], each["count"], each.get("worth", each["count"])).refutes(each["share"]):
            raise GateError(
                f"Export blocked: on the test images it finds {each['found']:,} of {each['count']:,} of "
                f"{name!r}, below the {each['share']:g} of --min_recall. Give more training labels of that "
                "class, or ask for less."
            )


def check_size(parameters: int, size: int, budget: BudgetOptions) -> None:
    if budget.max_parameters is not None and parameters > budget.max_parameters:
        raise _over(f"it has {parameters:,} parameters, above --max_parameters={budget.max_parameters}")
    if size > budget.most_bytes:
        raise _over(f"model.onnx has {size:,} bytes, over --max_megabytes={budget.max_megabytes:g}")


def _over(fault: str) -> GateError:
    cure = "Raise the limit, or run --stage=all with it, so that tune picks a network that fits."
    return GateError(f"Export blocked: {fault}. {cure}")


def checked_latency(context: Context, path: Path, multiply_adds: int) -> Latency:
    budget = context.settings[BudgetOptions]
    limit = math.inf if context.reproducing or budget.max_latency_ms is None else budget.max_latency_ms
    network = identity(Trained.read(context.inputs["retrain"]).model, multiply_adds)
    if (latency := timed(context, path, network, limit)).median_ms <= limit:
        return latency
    raise _over(
        f"one image takes {latency.median_ms:.3g} ms (median; 95th percentile {latency.p95_ms:.3g} ms; "
        f"{latency.threads} thread(s) of {latency.cpu}), above --max_latency_ms={limit:g}"
    )


def int8_warnings(int8: Mapping[str, Any], exact: Latency, size: int) -> Iterator[str]:
    if int8["images"] < FEW_IMAGES:
        yield f"The INT8 model passed its gate on {int8['images']} images, too few to be sure."
    if int8["latency"]["median_ms"] > 0.9 * exact.median_ms:
        yield "On this CPU the INT8 model is no faster than the float one."
    if int8["bytes"] > size:
        yield "The INT8 file is larger than the float one: the network is too narrow to gain."
