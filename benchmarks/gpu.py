"""Checks training on this machine's GPUs against its CPU, and prints a table to send us.

    python -m benchmarks.gpu [--steps=20]

It takes a few minutes on a GPU, on built-in digits, and exits with 1 if a check fails.
"""

import argparse
import dataclasses
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from components.core import runtime
from components.core.files import read_json
from components.core.shared_options import RuntimeOptions
from components.core.text import table
from components.data.store import Dataset
from pipeline.engine import child, environment

_ALIKE = 0.99  # the cosine between two first steps; a GPU multiplies at lower precision
_DATA = {"source": "builtin:mnist5k", "target": "builtin:optdigits"}
_CPU = {"CUDA_VISIBLE_DEVICES": "-1"}


@dataclasses.dataclass(frozen=True)
class Way:
    gpus: str = "one"  # none, one or all
    dtype: str = "float32"
    deterministic: bool = True


_WAYS = {
    "CPU": Way("none"),
    "one GPU": Way(),
    "one GPU, again": Way(),
    "not deterministic": Way(deterministic=False),
    "float16": Way(dtype="float16"),
    "all GPUs": Way("all"),
}


def _measure(way: Way, folder: Path, steps: int) -> dict[str, Any]:
    """In a process of its own, since TensorFlow reads its settings once."""
    options = RuntimeOptions(deterministic=way.deterministic)
    runtime.start_tensorflow(options)
    from components.search.task import Search
    from components.training import distribute, loop
    from components.training.options import RetrainOptions
    from components.training.retraining import Retraining
    from components.training.search_options import SearchOptions
    from models import PUBLISHED

    data, strategy = Dataset(folder / "ingest"), distribute.local_strategy(128 if way.gpus == "all" else 1)
    sizes: dict[str, Any] = {"cells": 5, "channels": 16, "batch_size": 128, "steps": 1000}
    tasks: dict[str, loop.Task] = {
        "search": Search(SearchOptions(**sizes), data, 0, strategy, way.dtype),
        "retrain": Retraining(PUBLISHED["adaptnas"], RetrainOptions(**sizes), data, 0, strategy, way.dtype),
    }
    found: dict[str, Any] = {}
    for name, task in tasks.items():
        weights = task.variables[name == "search"]
        before = weights.numpy()
        task.step(task.prepare(0))
        move = weights.numpy() - before
        found[name] = {"move": move.tolist(), "seconds": loop.time_steps(task, range(1, 3 + steps))[1]}
        found[name]["end"] = weights.numpy().tolist()
    return found


def _run(**flags: Any) -> bool:
    with child.start(flags) as process:
        return not process.wait()


def _cosine(one: list[float], other: list[float]) -> float:
    return float(np.dot(one, other) / (np.linalg.norm(one) * np.linalg.norm(other) or 1))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=20, help="timed steps")
    parser.add_argument("--without_gpu", action="store_true", help="try the benchmark itself on a CPU")
    parser.add_argument("--way", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.way:
        print(json.dumps(_measure(_WAYS[given.way[0]], Path(given.way[1]), given.steps)))
        return 0
    runtime.start_tensorflow(RuntimeOptions())
    machine = environment.describe(RuntimeOptions())
    if not machine["gpus"] and not given.without_gpu:
        sys.exit("TensorFlow finds no GPU. Install its libraries: pip install 'tensorflow[and-cuda]'.")
    with tempfile.TemporaryDirectory() as scratch:
        if not _run(**_DATA, preset="digits", stage="ingest", workdir=scratch):
            return 1
        found = {}
        for name, way in _WAYS.items():
            if way.gpus != "all" or machine["gpus"] > 1:
                command = [sys.executable, "-m", "benchmarks.gpu", f"--steps={given.steps}", "--way", name]
                variables = os.environ | (_CPU if way.gpus == "none" else {})
                found[name] = json.loads(subprocess.check_output([*command, scratch], env=variables))
        demo = Path(scratch, "demo")
        exported = _run(workdir=demo)
        accuracy = read_json(demo / "evaluate/metrics.json")["target"]["accuracy"] if exported else 0

    works, cpu, one = ("search", "retrain"), found["CPU"], found["one GPU"]
    rows = [["", *(f"{work}: {what}" for work in works for what in ("ms", "over the CPU", "likeness"))]]
    for name, each in found.items():
        rows.append([name])
        for work in works:
            seconds, likeness = each[work]["seconds"], _cosine(each[work]["move"], cpu[work]["move"])
            rows[-1] += [f"{1000 * seconds:.0f}", f"{cpu[work]['seconds'] / seconds:.1f}", f"{likeness:.4f}"]
    checks = {
        "the first step is the CPU's": all(_cosine(one[x]["move"], cpu[x]["move"]) > _ALIKE for x in works),
        "two runs give equal bits": all(one[x]["end"] == found["one GPU, again"][x]["end"] for x in works),
        f"the demo exports, above 95% (it has {accuracy:.1%})": accuracy > 0.95,
    }
    print(json.dumps(machine), table(rows), sep="\n\n", end="\n\n")
    print(table([("passed" if passed else "FAILED", text) for text, passed in checks.items()]))
    return int(not all(checks.values()))


if __name__ == "__main__":
    sys.exit(main())
