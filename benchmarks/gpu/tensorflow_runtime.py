"""Checks training and the teachers on this machine's GPUs against its CPU, and prints a table to send us.

It downloads the teachers, takes a few minutes on built-in digits.
"""

import argparse
import dataclasses
import functools
import hashlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from components.core import runtime
from components.core.files import read_json
from components.core.shared_options import COMMITTEE, SMALLEST, PretrainedOptions, RuntimeOptions
from components.core.text import table
from components.data.store import Dataset
from pipeline.engine import child, environment

_DATA = {"source": "builtin:mnist5k", "target": "builtin:optdigits"}
_MOST_SKIPS = 16
_TEACHER_SIZE, _TUNED_SIZE, _EMBEDDED = 224, 112, 8
_CPU = {"CUDA_VISIBLE_DEVICES": "-1"}


@dataclasses.dataclass(frozen=True)
class Way:
    gpus: str = "one"  # none, one or all
    dtype: str = "float32"
    deterministic: bool = True
    likeness: float = 0.99  # the least cosine with the CPU's first step; a GPU multiplies at lower precision


_WAYS = {
    "CPU": Way("none"),
    "one GPU": Way(),
    "one GPU, again": Way(),
    "not deterministic": Way(deterministic=False),
    "float16": Way(dtype="float16", likeness=0.9),
    "all GPUs": Way("all", likeness=0.5),  # each has its own batch norm
}


def _measure(way: Way, folder: Path, steps: int) -> dict[str, Any]:
    """In a process of its own, since TensorFlow reads its settings once."""
    options = RuntimeOptions(deterministic=way.deterministic)
    runtime.start_tensorflow(options)
    from components.features import hub
    from components.features.cache import Cache
    from components.features.features import Features
    from components.spaces.cells.task import Search
    from components.training import distribute, feeds
    from components.training.options import RetrainOptions
    from components.training.search_options import SearchOptions
    from components.training.trainer import Trainer
    from models import PUBLISHED
    from models.spec import Cells, ModelSpec, Prefix

    data, strategy = Dataset(folder / "ingest"), distribute.local_strategy(128 if way.gpus == "all" else 1)
    sizes: dict[str, Any] = {"cells": 5, "channels": 16, "batch_size": 128, "steps": 1000}
    tasks: dict[str, Any] = {
        "search": Search(SearchOptions(**sizes), data, 0, strategy, way.dtype),
        "retrain": Trainer(
            ModelSpec(data.image_size, cells=Cells(PUBLISHED["adaptnas"], 5, 16)),
            RetrainOptions(**sizes),
            data,
            0,
            strategy,
            way.dtype,
        ),
    }
    networks, threads = hub.fetch_all(PretrainedOptions().networks), runtime.thread_count(options)
    tuned, cache = ModelSpec(_TUNED_SIZE, networks[SMALLEST], 4), Cache(folder / "features", 0)
    gentle = RetrainOptions(batch_size=128, steps=1000, adaptation="none").suited_to(tuned, data)
    feed = feeds.backbone_feed(gentle, data, _TUNED_SIZE, folder)
    tasks["fine-tuning"] = Trainer(tuned, gentle, data, 0, strategy, way.dtype, feed=feed)
    found: dict[str, Any] = {}
    for key, name in COMMITTEE.items():
        features = Features(Prefix.whole(networks[key], _TEACHER_SIZE), data, cache, threads)
        taken = features.take(data.everything("target")[:_EMBEDDED]).astype(float)
        found[name] = {
            "move": (taken - taken.mean(0)).ravel().tolist(),
            "seconds": _seconds(features.take, [data.everything("source")[:_EMBEDDED]] * 3) / _EMBEDDED,
        }
        found[name]["end"] = hashlib.sha256(taken.tobytes()).hexdigest()
    for name, task in tasks.items():
        learned = [task.supernet.shared, *task.supernet.banks] if isinstance(task, Search) else task.weights
        learned = learned[-1:] if name == "fine-tuning" else learned  # the backbone's
        before = _joined(learned)
        for _ in range(_MOST_SKIPS):  # float16 skips steps until its loss scale fits
            task.step(task.prepare(0))
            if (move := _joined(learned) - before).any():
                break
        found[name] = {
            "move": move.tolist(),
            "seconds": _seconds(
                lambda at, task=task: task.step(task.prepare(at))["loss"].numpy(), range(1, 1 + steps)
            ),
        }
        found[name]["end"] = hashlib.sha256(_joined(task.variables).tobytes()).hexdigest()
    return found


def _seconds(work: Callable[..., Any], inputs: Iterable[Any]) -> float:
    return statistics.median(timeit.timeit(functools.partial(work, each), number=1) for each in inputs)


def _joined(variables: list[Any]) -> np.ndarray:
    return np.concatenate([each.numpy().ravel() for each in variables])


def _run(**flags: Any) -> bool:
    with child.start(flags) as process:
        return not process.wait()


def _cosine(one: list[float], other: list[float]) -> float:
    return float(np.dot(one, other) / (np.linalg.norm(one) * np.linalg.norm(other) or 1))


def main(given: argparse.Namespace) -> int:
    if given.way:
        print(json.dumps(_measure(_WAYS[given.way[0]], Path(given.way[1]), given.steps)))
        return 0
    runtime.start_tensorflow(RuntimeOptions())
    machine = environment.describe(RuntimeOptions())
    if not machine["gpus"] and not given.without_gpu:
        sys.exit("TensorFlow finds no GPU. With JAX alone, use --lower and --run.")
    with tempfile.TemporaryDirectory() as scratch:
        if not _run(**_DATA, preset="digits", stage="ingest", workdir=scratch):
            return 1
        found: dict[str, Any] = {}
        for name, way in _WAYS.items():
            if way.gpus != "all" or machine["gpus"] > 1:
                command = [sys.executable, "-m", "benchmarks.gpu", f"--steps={given.steps}", "--way", name]
                variables = os.environ | (_CPU if way.gpus == "none" else {})
                done = subprocess.run([*command, scratch], env=variables, stdout=subprocess.PIPE, check=False)
                found[name] = None if done.returncode else json.loads(done.stdout)
        demo = Path(scratch, "demo")
        exported = _run(workdir=demo)
        accuracy = read_json(demo / "evaluate/metrics.json")["target"]["accuracy"] if exported else 0

    if not (cpu := found.pop("CPU")):
        return 1
    rows, checks = [["", "", "ms a step or an image", "over the CPU", "likeness"]], {}
    for name, each in found.items():
        likenesses = {work: _cosine(own["move"], cpu[work]["move"]) for work, own in (each or {}).items()}
        for work, likeness in likenesses.items():
            seconds = each[work]["seconds"]
            rows.append(
                [
                    name,
                    work,
                    f"{1000 * seconds:.1f}",
                    f"{cpu[work]['seconds'] / seconds:.1f}",
                    f"{likeness:.4f}",
                ]
            )
        checks[f"{name}: the features and the first steps are like the CPU's"] = (
            min(likenesses.values(), default=0) > _WAYS[name].likeness
        )
    one, again = found["one GPU"], found["one GPU, again"]
    checks["two runs give equal bits"] = bool(
        one and again and all(one[x]["end"] == again[x]["end"] for x in cpu)
    )
    checks[f"the demo exports, above 95% (it has {accuracy:.1%})"] = accuracy > 0.95
    print(json.dumps(machine), table(rows), sep="\n\n", end="\n\n")
    print(table([("passed" if passed else "FAILED", text) for text, passed in checks.items()]))
    return int(not all(checks.values()))
