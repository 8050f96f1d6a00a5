"""Times an ONNX file on one image."""

import dataclasses
import functools
import math
import platform
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

_WARM_UP_RUNS = 2
_MIN_RUNS = 20  # the fewest that have a 95th percentile
_MIN_SECONDS, _TURN_SECONDS = 0.3, 0.005
_YARDSTICK_RUNS = 7  # in a turn
_SENSITIVITY = 0.6  # where the yardstick takes twice its time, real networks take 1.3 to 1.7 times theirs
# Waiting for a core costs no CPU time. Windows counts that only in ticks of 16 ms.
_clock = time.perf_counter if sys.platform == "win32" else time.thread_time


@dataclasses.dataclass(frozen=True)
class Latency:
    median_ms: float
    p95_ms: float
    threads: int
    cpu: str
    yardstick_ms: float = math.inf  # the least time of a fixed small network


def measure_latency(path: str | Path, threads: int = 1, yardstick_ms: float = math.inf) -> Latency:
    """Times batches of one image in onnxruntime, as on an idle machine. Decoding and resizing are left out.

    Neighbors on a core cost CPU time too. So the file takes turns with a yardstick, and a turn is corrected
    for how far that fell short of its best: now, or the `yardstick_ms` of an earlier timing on this machine.
    """
    from export.inference import Classifier  # here, so that `cpu_name` comes without onnxruntime

    classifier, yardstick = Classifier(path, threads), _yardstick()
    image = np.random.default_rng(0).integers(0, 256, (1, *classifier.image_shape), np.uint8)
    run = functools.partial(classifier, image)
    runs = math.ceil(_TURN_SECONDS / max(1e-5, min(_timed(run, _WARM_UP_RUNS))))
    paces, turns = [np.median(_timed(yardstick, _YARDSTICK_RUNS))], list[np.ndarray]()
    while len(turns) * runs < _MIN_RUNS or np.sum(turns) < _MIN_SECONDS:
        turns.append(_timed(run, runs))
        paces.append(np.median(_timed(yardstick, _YARDSTICK_RUNS)))
    best, around = min(yardstick_ms, 1000 * float(min(paces))), np.minimum(paces[:-1], paces[1:])
    times = 1000 * np.array(turns) * (best / 1000 / around[:, None]) ** _SENSITIVITY
    calmest = np.argsort(np.median(times, 1))[: math.ceil(len(times) / 3)]  # a busy spell only adds time
    median, p95 = np.median(times[calmest]), np.percentile(times, 95)
    return Latency(round(float(median), 4), round(float(p95), 4), threads, cpu_name(), best)


def _timed(work: Callable[[], object], runs: int) -> np.ndarray:
    marks = [_clock()]
    for _ in range(runs):
        work()
        marks.append(_clock())
    return np.diff(marks)


@functools.cache
def _yardstick() -> Callable[[], object]:
    """Four separable convolutions, which take about a tenth of a millisecond."""
    import onnx

    from export.inference import session_for

    layer = "y{0} = Conv <group = 64, pads = [1, 1, 1, 1]> (x{0}, d)  x{1} = Conv (y{0}, p) "
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> yardstick (float[1,64,14,14] x0) => (float[1,64,14,14] x4) '
        f"{{ {''.join(layer.format(index, index + 1) for index in range(4))} }}"
    )
    for name, shape in (("d", (64, 1, 3, 3)), ("p", (64, 64, 1, 1))):
        kernel = np.full(shape, 1 / math.prod(shape[1:]), np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(kernel, name))
    session = session_for(model.SerializeToString(), threads=1)
    return functools.partial(session.run, None, {"x0": np.ones((1, 64, 14, 14), np.float32)})


def cpu_name() -> str:
    """The processor's model, or its architecture where the system names none."""
    try:
        if sys.platform == "darwin":
            return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    except (OSError, subprocess.CalledProcessError):
        pass
    return platform.processor() or platform.machine()
