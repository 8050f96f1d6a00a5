"""The peer's step in each way that may be its fastest, as JSON: `peer.py search|retrain WORK`."""

import itertools
import json
import statistics
import sys
import timeit
from collections.abc import Callable

import torch

from benchmarks.speed.peer import stepper

_WARM_UP, _TIMED = 4, 10


def _milliseconds(step: Callable[[], None]) -> float:
    def whole() -> None:
        step()
        if torch.cuda.is_available():
            torch.cuda.synchronize()

    return 1000 * statistics.median(timeit.repeat(whole, number=1, repeat=_WARM_UP + _TIMED)[_WARM_UP:])


def main(work: str, setup: str) -> None:
    torch.backends.cudnn.benchmark, found = True, {}
    device = "cuda" if torch.cuda.is_available() else "cpu"
    halves = {False, work == "retrain"}  # in bfloat16, GDAS can draw again for ever
    for layout, half in itertools.product(("as_shipped", "channels_last"), halves):
        way = f"{layout}, {'bfloat16' if half else 'float32'}"
        stream = torch.cuda.Stream() if device == "cuda" else None  # a graph is captured on a side stream
        with torch.cuda.stream(stream):
            _, step = stepper(work, layout, json.loads(setup), device, half)
            found[f"eager, {way}"] = _milliseconds(step)
        if stream and work == "retrain":  # GDAS picks its operations in Python, which a graph cannot repeat
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
                step()
            found[f"CUDA graph, {way}"] = _milliseconds(graph.replay)
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
