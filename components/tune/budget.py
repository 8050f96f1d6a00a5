"""The largest network of the found cell that fits the limits on latency and parameters."""

import dataclasses
import functools
import math
import tempfile
from collections.abc import Callable
from pathlib import Path

import keras

from components.core import console
from components.core.errors import GateError
from components.core.shared_options import BudgetOptions
from export.latency import measure_latency
from export.onnx_model import write_onnx
from models import cost
from models.genotype import Genotype
from models.network import build_network
from models.spec import NetworkSpec

FEWEST_CELLS, _FEWEST_CHANNELS = 3, 4
_VECTOR = 8  # floats
_HEADROOM = 0.9  # of the latency limit, as the export times the model again and timings vary
_TIMINGS, _NEAR_MISS = 3, 1.5


@dataclasses.dataclass(frozen=True)
class Candidate:
    cells: int
    channels: int
    parameters: int
    latency_ms: float | None
    fits: bool


@dataclasses.dataclass(frozen=True)
class Costs:
    parameters: int
    multiply_adds: int
    latency_ms: float | None
    fits: bool


def aimed_at(budget: BudgetOptions, latency_ms: float | None) -> BudgetOptions:
    """The budget with a further limit, which needs no headroom since no gate follows it."""
    if latency_ms is None:
        return budget
    limit = math.inf if budget.max_latency_ms is None else budget.max_latency_ms
    return dataclasses.replace(budget, max_latency_ms=min(limit, latency_ms / _HEADROOM))


def require_smallest(
    spec: NetworkSpec, measure: Callable[[int, int], Candidate], fewest: int = FEWEST_CELLS
) -> Candidate:
    """Raises `GateError` unless the smallest network fits."""
    smallest = measure(fewest_cells(spec, fewest), min(_FEWEST_CHANNELS, spec.channels))
    if smallest.fits:
        return smallest
    time = "" if smallest.latency_ms is None else f" and takes {smallest.latency_ms:.3g} ms"
    margin = (
        "" if smallest.latency_ms is None else f" A network may use {_HEADROOM:.0%} of the latency limit."
    )
    raise GateError(
        f"No network fits the budget. The smallest, of {smallest.cells} cells and {smallest.channels} "
        f"channels, has {smallest.parameters:,} parameters{time}.{margin} "
        "Raise --max_latency_ms or --max_parameters, or lower --image_size."
    )


def fewest_cells(spec: NetworkSpec, fewest: int = FEWEST_CELLS) -> int:
    return min(spec.cells, max(fewest, max(spec.reductions or [0]) + 1))


def fit(spec: NetworkSpec, measure: Callable[[int, int], Candidate]) -> tuple[Candidate, list[Candidate]]:
    """The best candidate no larger than `spec`, and all that were measured.

    The smallest goes first, so that an impossible budget fails at once.
    """
    fewest = fewest_cells(spec)
    depths = {max(fewest, round(spec.cells * share)) for share in (1, 0.75, 0.5)} | {fewest}
    measured: dict[tuple[int, int], Candidate] = {}

    def once(cells: int, channels: int) -> Candidate:
        if (cells, channels) not in measured:
            measured[cells, channels] = measure(cells, channels)
        return measured[cells, channels]

    require_smallest(spec, once)
    for cells in sorted(depths, reverse=True):
        found, _ = widest(spec.channels, functools.partial(once, cells))
        if found and found.channels == spec.channels:
            break  # no shallower network is larger
    candidates = list(measured.values())
    return max((each for each in candidates if each.fits), key=lambda each: each.parameters), candidates


def widest(most: int, measure: Callable[[int], Candidate]) -> tuple[Candidate | None, list[Candidate]]:
    """The widest that fits, of up to `most` channels, and all that were measured.

    Widths that fill a CPU's vectors can be faster than narrower ones, so they are bisected first.
    """
    measured, low, high = [measure(most)], 0, most
    for step in () if measured[0].fits else (_VECTOR, 2 if most <= 16 else 4):
        while widths := [each for each in range(step, high, step) if each > low and each >= _FEWEST_CHANNELS]:
            measured.append(measure(width := widths[len(widths) // 2]))
            low, high = (width, high) if measured[-1].fits else (low, width)
    return next((each for each in reversed(measured) if each.fits), None), measured


def measure(
    genotype: Genotype,
    spec: NetworkSpec,
    budget: BudgetOptions,
    cells: int,
    channels: int,
    timed: bool = False,
) -> Candidate:
    spec = dataclasses.replace(spec, cells=cells, channels=channels, auxiliary_width=0)
    timed = timed or budget.max_latency_ms is not None
    found = costs(build_network(genotype, spec), budget, f"{cells} cells, {channels} channels", timed)
    return Candidate(cells, channels, found.parameters, found.latency_ms, found.fits)


def costs(model: keras.Model, budget: BudgetOptions, title: str, timed: bool) -> Costs:
    parameters, latency = cost.parameters(model), None
    fits = parameters <= (budget.max_parameters or math.inf)
    if timed:
        limit = math.inf if budget.max_latency_ms is None else _HEADROOM * budget.max_latency_ms
        with tempfile.TemporaryDirectory() as scratch:
            write_onnx(model, Path(scratch, "model.onnx"))
            latency = _latency(Path(scratch, "model.onnx"), budget.latency_threads, limit)
        fits = fits and latency <= limit
    time = "" if latency is None else f", {latency:.3g} ms"
    verdict = (": fits" if fits else ": too large") if budget.limited else ""
    console.say(f"tune: {title}: {parameters:,} parameters{time}{verdict}")
    return Costs(parameters, cost.multiply_adds(model), latency, fits)


def _latency(path: Path, threads: int, limit: float) -> float:
    """A busy machine only ever adds time, so a near miss is measured again."""
    for _ in range(_TIMINGS):
        latency = measure_latency(path, threads).median_ms
        if not limit < latency <= _NEAR_MISS * limit:
            break
    return latency
