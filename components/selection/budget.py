"""What a model costs, and the largest that fits the limits on latency and parameters."""

import dataclasses
import json
import math
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from components.core import console
from components.core.errors import GateError
from components.core.files import read_progress, write_json
from components.core.shared_options import BudgetOptions
from components.core.stage import Context
from components.features.cache import Cache
from export.head import plain_decision
from export.latency import Latency, cpu_name, measure_latency
from export.onnx_model import write_onnx
from models import cost
from models.build import build, release
from models.spec import ModelSpec, NetworkSpec

HEADROOM = 0.9  # of the latency limit, as the export times the model again and timings vary
_TIMINGS, _NEAR_MISS = 3, 1.25
_NEARLY_ALL = 0.95  # of the parameters; a transformer has a few for each patch


@dataclasses.dataclass(frozen=True)
class Costs:
    parameters: int
    multiply_adds: int
    latency_ms: float


def identity(spec: Mapping[str, Any], multiply_adds: int) -> str:
    """The same for a candidate and for the model that is trained from it."""
    return json.dumps([multiply_adds, spec["size"], spec["cells"]], sort_keys=True)


def timed(context: Context, path: Path, network: str, limit: float, near: float = math.inf) -> Latency:
    """A busy machine only ever adds time, so a miss by less than the factor `near` is timed again.

    The run keeps the best time of the yardstick and of each `network`, by its `identity`. The yardstick is
    too small to feel a neighbor in the shared cache, which must not block a model that has fitted.
    """
    record = (context.cache or context.folder).with_name("yardstick.json")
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
    """`aim_ms` is a further limit, which needs no headroom since no gate follows it."""

    def __init__(
        self, context: Context, frame: NetworkSpec, cache: Cache, aim_ms: float | None = None
    ) -> None:
        self._context, self._cache, self._aim_ms = context, cache, aim_ms
        self._frame, self._gates = (
            dataclasses.replace(frame, auxiliary_width=0),
            context.settings[BudgetOptions],
        )
        gate = math.inf if self._gates.max_latency_ms is None else HEADROOM * self._gates.max_latency_ms
        self.most_ms = min(gate, math.inf if aim_ms is None else aim_ms)
        self._most_parameters = self._gates.max_parameters or math.inf
        self._known: dict[ModelSpec, Costs] = {}

    @property
    def limited(self) -> bool:
        return self._gates.limited or self._aim_ms is not None

    def without_aim(self) -> "Budget":
        return Budget(self._context, self._frame, self._cache)

    def costs(self, spec: ModelSpec) -> Costs:
        spec = spec.frozen  # tuning changes no cost
        if spec not in self._known:
            frame = self._frame if spec.cells else self._frame.classes  # so that two stages share a probe's
            key = f"{spec.to_dict()} {frame} {self._gates.latency_threads} {self.most_ms} {cpu_name()}"
            found = self._cache.remembered("costs", key, lambda: json.dumps(self._measure(spec)).encode())
            self._known[spec] = Costs(*json.loads(found))
        return self._known[spec]

    def fits(self, spec: ModelSpec) -> bool:
        if not self.limited:
            return True
        found = self.costs(spec)
        return found.latency_ms <= self.most_ms and found.parameters <= self._most_parameters

    def largest(self, rising: Sequence[ModelSpec]) -> ModelSpec | None:
        """No bisection: a width that fills a CPU's vectors can be faster than a narrower one."""
        return next((spec for spec in reversed(rising) if not self._hopeless(spec) and self.fits(spec)), None)

    def require(self, smallest: ModelSpec) -> None:
        if self.fits(smallest):
            return
        found, timed = self.costs(smallest), self._gates.max_latency_ms is not None
        time = f" and takes {found.latency_ms:.3g} ms. A network may use {HEADROOM:.0%} of the latency limit"
        raise GateError(
            f"No network fits the budget. The smallest, of {smallest.cells}, has {found.parameters:,} "
            f"parameters{time * timed}. Raise --max_latency_ms or --max_parameters, or lower --image_size."
        )

    def _hopeless(self, spec: ModelSpec) -> bool:
        """Costs fall no faster than the arithmetic does, so a larger model's rule out some smaller ones."""
        for other, found in self._known.items():
            if (shares := _shares(spec, other)) and max(shares) <= 1:
                least_ms, least_parameters = shares[0] * found.latency_ms, shares[1] * found.parameters
                if least_ms > self.most_ms or least_parameters > self._most_parameters:
                    return True
        return False

    def _measure(self, spec: ModelSpec) -> tuple[int, int, float]:
        model = build(spec, self._frame).randomized()
        work = cost.multiply_adds(model)
        with tempfile.TemporaryDirectory() as scratch:
            write_onnx(model, path := Path(scratch, "model.onnx"), decision=plain_decision(model))
            network = identity(spec.to_dict(), work)
            latency = timed(self._context, path, network, self.most_ms, _NEAR_MISS).median_ms
        found = cost.parameters(model), work, latency
        console.say(f"  {spec}: {found[0]:,} parameters, {latency:.3g} ms")
        del model
        release()
        return found


def _shares(spec: ModelSpec, other: ModelSpec) -> tuple[float, float] | None:
    """The least that `spec` has of the arithmetic and the parameters of `other`, if they are of one kind."""
    if spec.backbone != other.backbone:
        return None
    if spec.backbone and spec.cells == other.cells:
        own, others = (spec.backbone.multiply_adds(each.size, 0, each.cut) for each in (spec, other))
        # On a small image the late parts take more time than their arithmetic says.
        roughly = (spec.size / other.size) ** 2 * min(1, spec.cut / other.cut)
        return min(own / others, roughly), _NEARLY_ALL * (spec.cut == other.cut)
    if spec.cells and other.cells and not spec.backbone:
        alike = dataclasses.replace(spec.cells, channels=other.cells.channels) == other.cells
        return ((spec.cells.channels / other.cells.channels) ** 2,) * 2 if alike else None
    return None
