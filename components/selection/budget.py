"""What a model costs, and the largest that fits the limits on latency, parameters and size."""

import dataclasses
import json
import math
import tempfile
from collections.abc import Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import Any

from components.core.errors import GateError
from components.core.files import read_progress, write_json
from components.core.shared_options import BudgetOptions
from components.core.sizes import side_of
from components.core.stage import Context
from components.core.text import size
from export.head import plain_decision
from export.latency import Latency, cpu_name, measure_latency
from export.onnx_model import write_onnx
from models import cost
from models.build import build, release
from models.spec import ModelSpec, NetworkSpec

HEADROOM = 0.9  # of the latency limit, as the export times the model again and timings vary
_TIMINGS, _NEAR_MISS = 3, 1.25
_NOTES = 4000  # bytes that an export adds to a candidate's file, beside its classes' names
_NEARLY_ALL = 0.95  # of the parameters; a transformer has a few for each patch


@dataclasses.dataclass(frozen=True)
class Costs:
    parameters: int
    multiply_adds: int
    median_ms: float
    bytes: int


def identity(spec: Mapping[str, Any], multiply_adds: int) -> str:
    """The same for a candidate and for the model that is trained from it."""
    return json.dumps([multiply_adds, spec["size"], spec["cells"]], sort_keys=True)


def timed(context: Context, path: Path, network: str, limit: float, near: float = math.inf) -> Latency:
    """A busy machine only ever adds time, so a miss by less than the factor `near` is timed again.

    The run keeps the best time of the yardstick and of each `network`, by its `identity`. The yardstick is
    too small to feel a neighbor in the shared cache, which must not block a model that has fitted.
    """
    record = context.scratch.with_name("yardstick.json")
    best, threads = read_progress(record) or {}, context.settings[BudgetOptions].latency_threads
    key = f"{cpu_name()} {threads} {network}"
    for _ in range(_TIMINGS):
        latency = measure_latency(path, threads, best.get(cpu_name(), math.inf))
        best[cpu_name()] = latency.yardstick_ms
        if key in best and best[key]["median_ms"] < latency.median_ms:
            latency = Latency(**best[key])
        best[key] = dataclasses.asdict(latency)
        if not limit < latency.median_ms <= near * limit:
            break
    record.parent.mkdir(parents=True, exist_ok=True)
    write_json(record, best)
    return latency


class Budget:
    """`known` has the costs that were measured so far, and gains the others.

    `aim_ms` is a further limit, which needs no headroom since no gate follows it.
    """

    def __init__(
        self,
        context: Context,
        frame: NetworkSpec,
        known: MutableMapping[str, Any],
        aim_ms: float | None = None,
    ) -> None:
        self._context, self._known, self._gates = context, known, context.settings[BudgetOptions]
        self._frame = dataclasses.replace(frame, auxiliary_width=0)
        gate = math.inf if self._gates.max_latency_ms is None else HEADROOM * self._gates.max_latency_ms
        self.most_ms = min(gate, math.inf if aim_ms is None else aim_ms)
        self._most_parameters = self._gates.max_parameters or math.inf
        self._met: dict[ModelSpec, Costs] = {}

    def without_aim(self) -> "Budget":
        return Budget(self._context, self._frame, self._known)

    def costs(self, spec: ModelSpec) -> Costs:
        key = f"{spec.to_dict()} {spec.backbone_work} {self._frame} {self._gates.latency_threads}"
        if key not in self._known or not (self._known[key][0] == cpu_name() or self._context.reproducing):
            self._known[key] = cpu_name(), *self._measure(spec)
        return self._met.setdefault(spec, Costs(*self._known[key][1:]))

    def fits(self, spec: ModelSpec) -> bool:
        found = self.costs(spec)
        small = found.parameters <= self._most_parameters and found.bytes <= self._gates.most_bytes
        return small and found.median_ms <= self.most_ms

    def largest(self, rising: Sequence[ModelSpec]) -> ModelSpec | None:
        """No bisection: a width that fills a CPU's vectors can be faster than a narrower one."""
        return next((spec for spec in reversed(rising) if not self._hopeless(spec) and self.fits(spec)), None)

    def require(self, smallest: ModelSpec) -> None:
        if self.fits(smallest):
            return
        found, timed = self.costs(smallest), self._gates.max_latency_ms is not None
        time = f" and takes {found.median_ms:.3g} ms. A network may use {HEADROOM:.0%} of the latency limit"
        raise GateError(
            f"No network fits the budget. The smallest, of {smallest.cells}, has {found.parameters:,} "
            f"parameters in {size(found.bytes)}{time * timed}. Raise --max_latency_ms, --max_parameters or "
            "--max_megabytes, or lower --image_size."
        )

    def _hopeless(self, spec: ModelSpec) -> bool:
        """Costs fall no faster than the arithmetic does, so a larger model's rule out some smaller ones."""
        for other, found in self._met.items():
            if (shares := _shares(spec, other)) and max(shares) <= 1:
                least_ms, least_parameters = shares[0] * found.median_ms, shares[1] * found.parameters
                if least_ms > self.most_ms or least_parameters > min(
                    self._most_parameters, self._gates.most_bytes / 4
                ):
                    return True
        return False

    def _measure(self, spec: ModelSpec) -> tuple[int, int, float, int]:
        model = build(spec, self._frame).randomized()
        work = cost.multiply_adds(model)
        with tempfile.TemporaryDirectory() as scratch:
            write_onnx(model, path := Path(scratch, "model.onnx"), decision=plain_decision(model))
            network = identity(spec.to_dict(), work)
            latency = timed(self._context, path, network, self.most_ms, _NEAR_MISS).median_ms
            notes = _NOTES + 2 * len(json.dumps(self._context.data.classes))
            found = cost.parameters(model), work, latency, path.stat().st_size + notes
        del model
        release()
        return found


def _shares(spec: ModelSpec, other: ModelSpec) -> tuple[float, float] | None:
    """The least that `spec` has of the arithmetic and the parameters of `other`, if they are of one kind."""
    if spec.backbone != other.backbone:
        return None
    if spec.backbone and spec.cells == other.cells:
        # On a small image the late parts take more time than their arithmetic says.
        roughly = (side_of(spec.size) / side_of(other.size)) ** 2 * min(1, spec.cut / other.cut)
        return min(spec.backbone_work / other.backbone_work, roughly), _NEARLY_ALL * (spec.cut == other.cut)
    if spec.cells and other.cells and not spec.backbone:
        alike = dataclasses.replace(spec.cells, channels=other.cells.channels) == other.cells
        return ((spec.cells.channels / other.cells.channels) ** 2,) * 2 if alike else None
    return None
