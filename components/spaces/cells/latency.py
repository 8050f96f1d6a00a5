"""What the operations cost in onnxruntime, for the search's latency term."""

import dataclasses
import tempfile
from pathlib import Path

from components.spaces.cells.task import Search
from export.latency import measure_latency
from export.onnx_model import write_onnx
from models.build import build_network
from models.cells.genotype import Genotype
from models.cells.operations import NONE

_TURNS = 3
_CHANNELS = 16  # a final network's; at the supernet's few, every operation takes about as long


def relative(search: Search) -> list[float]:
    """For each operation, the time of a network made of it alone, over the fastest one's."""
    spec = dataclasses.replace(search.problem.spec, channels=_CHANNELS, auxiliary_width=0)
    if spec.features:  # an image of the map's size stands in for it
        side = max(*spec.input_shape[:2], 2 ** len(spec.reduction_cells))
        spec = dataclasses.replace(
            spec, image_size=side, channels=4 * _CHANNELS, reductions=spec.reduction_cells, features=0
        )
    names = search.options.operation_names
    with tempfile.TemporaryDirectory() as scratch:
        paths = {name: Path(scratch, f"{name}.onnx") for name in names if name != NONE}
        for name, path in paths.items():
            cell = tuple((name, source) for _ in range(search.options.nodes) for source in (0, 1))
            write_onnx(build_network(Genotype(cell, cell), spec), path)
        # In turns, since a busy spell would make one operation look costly.
        turns = [[measure_latency(path).median_ms for path in paths.values()] for _ in range(_TURNS)]
    times = dict(zip(paths, map(min, zip(*turns, strict=True)), strict=True))
    # `none` is never kept, so it would win its edges for nothing if it were free.
    times[NONE] = sum(times.values()) / len(times)
    return [times[name] / min(times.values()) for name in names]
