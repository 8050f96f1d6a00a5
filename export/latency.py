"""Times an ONNX file on one image."""

import dataclasses
import platform
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

_WARM_UP_RUNS = 5
_MIN_RUNS = 20  # the fewest that have a 95th percentile
_MIN_SECONDS = 0.3


@dataclasses.dataclass(frozen=True)
class Latency:
    median_ms: float
    p95_ms: float
    threads: int
    cpu: str


def measure_latency(path: str | Path, threads: int = 1) -> Latency:
    """Times batches of one image in onnxruntime. Decoding and resizing are not included."""
    from export.inference import Classifier  # here, so that `cpu_name` comes without onnxruntime

    classifier = Classifier(path, threads)
    image = np.random.default_rng(0).integers(0, 256, (1, *classifier.image_shape), np.uint8)
    for _ in range(_WARM_UP_RUNS):
        classifier(image)
    marks = [time.perf_counter()]
    while len(marks) <= _MIN_RUNS or marks[-1] - marks[0] < _MIN_SECONDS:
        classifier(image)
        marks.append(time.perf_counter())
    median, p95 = np.percentile(1000 * np.diff(marks), [50, 95])
    return Latency(round(float(median), 4), round(float(p95), 4), threads, cpu_name())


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
