"""Writes the steps that a GPU would compile as StableHLO, with real inputs and what the CPU makes of them."""

import gzip
import json
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.speed import start
from components.core import runtime
from components.core.shared_options import RuntimeOptions
from components.data.store import Dataset
from models.cells.published import PUBLISHED

# The paper's for CIFAR-10: normal cells between two reductions, channels and images in a batch.
_PAPER = {"search": (2, 16, 128), "retrain": (6, 36, 96)}
_SMALL = {"search": (1, 4, 16), "retrain": (1, 4, 16)}
_RATE = 0.0001  # at the paper's, two roundings of the same steps soon part ways


def write(folder: Path, steps: int, dtype: str, small: bool) -> int:
    runtime.start_tensorflow(RuntimeOptions())
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        start.ingest(Path(scratch))
        for name, (stack, channels, batch) in (_SMALL if small else _PAPER).items():
            work: dict[str, Any] = {
                "size": 32,
                "stack": stack,
                "channels": channels,
                "batch": batch,
                "auxiliary": True,
            }
            given = name, work, Dataset(Path(scratch, "ingest"))
            with mock.patch("models.device.on_gpu", lambda: True):
                program, state = _lowered(_task(*given, dtype))
            (folder / f"{name}.mlir.gz").write_bytes(gzip.compress(program.encode()))
            arrays, seconds = _on_the_cpu(_task(*given, "float32"), steps)
            np.savez_compressed(folder / f"{name}.npz", **state, **arrays)
            work |= {"cell": PUBLISHED["adaptnas"].to_dict(), "dtype": dtype, "prepare_ms": 1000 * seconds}
            (folder / f"{name}.json").write_text(json.dumps(work))
            print(
                f"{name}: {len(program) / 1e6:.1f} MB. One core prepares a batch in {1000 * seconds:.1f} ms"
            )
    return 0


def _task(name: str, work: dict[str, Any], data: Dataset, dtype: str) -> Any:
    from components.spaces.cells.task import Search
    from components.training import distribute
    from components.training.options import RetrainOptions
    from components.training.search_options import SearchOptions
    from components.training.trainer import Trainer
    from models.spec import Cells, ModelSpec

    common = {"cells": 3 * work["stack"] + 2, "channels": work["channels"], "batch_size": work["batch"]}
    common |= {
        "steps": 1000,
        "learning_rate": _RATE,
        "stem": "small",
        "augmentation": "crop",
        "standardize": False,
    }
    if name == "search":
        return Search(SearchOptions(method="source", **common), data, 0, distribute.local_strategy(1), dtype)
    options = RetrainOptions(on="source", cutout=0.5, auxiliary_width=128, **common)
    spec = ModelSpec(data.image_size, cells=Cells(PUBLISHED["adaptnas"], options.cells, options.channels))
    return Trainer(spec, options, data, 0, distribute.local_strategy(1), dtype)


def _lowered(task: Any) -> tuple[str, dict[str, Any]]:
    """The program takes a step's inputs and then the state. It returns the loss and the changed state."""
    import tensorflow as tf

    from models import device

    inputs = task.prepare(0)

    @tf.function(autograph=False, jit_compile=True)
    def step(*flat: tf.Tensor) -> tf.Tensor:
        given = tf.nest.pack_sequence_as(inputs, flat)
        return (task.update(*given) if hasattr(task, "update") else task.step(given))["loss"]

    flat = tf.nest.flatten(inputs)
    handles = step.get_concrete_function(*flat).captured_inputs
    tf.random.set_seed(0)  # lowering finds its device by a random op
    with device.tf32(True):
        program = step.experimental_get_compiler_ir(*flat)("stablehlo")
    state = {
        f"state_{at}": tf.raw_ops.ReadVariableOp(resource=x, dtype="float32") for at, x in enumerate(handles)
    }
    watched = [next(at for at, x in enumerate(handles) if x is each.handle) for each in _learned(task)]
    return program.replace("= mhlo.copy ", "= stablehlo.convert "), state | {"watched": watched}


def _on_the_cpu(task: Any, steps: int) -> tuple[dict[str, Any], float]:
    """On the tuned kernels. Also gives the seconds that a step's inputs take."""
    import tensorflow as tf

    before, inputs, losses, seconds = [each.numpy() for each in _learned(task)], [], [], []
    for step in range(steps):
        started, given = time.perf_counter(), task.prepare(step)
        seconds.append(time.perf_counter() - started)
        losses.append(float(task.step(given)["loss"][0]))
        inputs.append(tf.nest.flatten(given))
    arrays = {f"input_{at}": np.stack(each) for at, each in enumerate(zip(*inputs, strict=True))}
    for at, (variable, first) in enumerate(zip(_learned(task), before, strict=True)):
        arrays[f"move_{at}"] = variable.numpy() - first
    return arrays | {"losses": losses}, statistics.median(seconds)


def _learned(task: Any) -> list[Any]:
    return task.weights if hasattr(task, "weights") else [each.value for each in task.supernet.weights]
