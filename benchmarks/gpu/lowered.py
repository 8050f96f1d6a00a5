"""Runs the lowered steps in JAX, which has TensorFlow's compiler, and times them beside the peer."""

import gzip
import importlib.util
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

_LOSS_TOLERANCE, _LEAST_COSINE = 0.03, 0.8  # a GPU multiplies at lower precision than the CPU did


def run(folder: Path, without_gpu: bool) -> int:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the peer needs room too
    import jax

    if (device := jax.devices()[0]).platform == "cpu" and not without_gpu:
        sys.exit("JAX finds no GPU. --without_gpu tries the steps on the CPU.")
    if not (files := sorted(folder.glob("*.mlir.gz"))):
        sys.exit(f"{folder} has no lowered steps. Write them with --lower.")
    print(f"{device.device_kind}, JAX {jax.__version__}")
    return int(not all([_contest(folder, file.name.partition(".")[0], device) for file in files]))  # noqa: C419


def _contest(folder: Path, name: str, device: Any) -> bool:
    arrays, work = dict(np.load(folder / f"{name}.npz")), (folder / f"{name}.json").read_text()
    text = gzip.decompress((folder / f"{name}.mlir.gz").read_bytes()).decode()
    losses, moves, seconds = _steps(text, arrays, device)
    error = np.max(np.abs(np.array(losses) / arrays["losses"] - 1))
    pairs = zip(moves, _numbered(arrays, "move"), strict=True)
    cosine = np.min([np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b) for a, b in pairs])
    passed, ours = error < _LOSS_TOLERANCE and cosine > _LEAST_COSINE, 1000 * statistics.median(seconds)
    print(
        f"{name}: {'passed' if passed else 'FAILED'}. In {len(losses)} steps the loss is within {error:.2%} "
        f"of the CPU's, and the weights' moves have a cosine of {cosine:.3f} or more.\n"
        f"  ours: {ours:.1f} ms, and {json.loads(work)['prepare_ms']:.1f} ms for its inputs on one core",
        flush=True,
    )
    if not importlib.util.find_spec("xautodl"):
        print("  the peer needs PyTorch and: pip install --no-deps xautodl==1.0.0")
        return passed
    command = [sys.executable, "-m", "benchmarks.gpu.peer", name, work]
    for way, theirs in json.loads(subprocess.check_output(command)).items():
        print(f"  the peer, {way}: {theirs:.1f} ms, {theirs / ours:.2f} times ours")
    return passed


def _numbered(arrays: Mapping[str, np.ndarray], kind: str) -> list[np.ndarray]:
    return [arrays[f"{kind}_{at}"] for at in range(sum(name.startswith(kind) for name in arrays))]


def _steps(
    text: str, arrays: Mapping[str, np.ndarray], device: Any
) -> tuple[list[float], list[Any], list[float]]:
    """Each step's loss, how far the weights moved in all, and each step's seconds."""
    import jax
    from jax.extend import backend

    started = time.perf_counter()
    program = backend.get_backend().compile_and_load(text, [device], backend.get_compile_options(1, 1))
    print(f"compiled in {time.perf_counter() - started:.0f} s")
    inputs, first = _numbered(arrays, "input"), _numbered(arrays, "state")
    updates = re.findall(r"parameter_number = (\d+) : i64}, output_index = array<i64: (\d+)>", text)
    state, losses, seconds = [jax.numpy.array(x) for x in first], [], []
    for step in zip(*inputs, strict=True):
        given = jax.block_until_ready([*map(jax.numpy.array, step), *state])
        started = time.perf_counter()
        outputs = jax.block_until_ready(program.execute(given))
        seconds.append(time.perf_counter() - started)
        losses.append(float(outputs[0][0]))
        for argument, output in updates:
            state[int(argument) - len(inputs)] = outputs[int(output)]
    return losses, [np.asarray(state[at]) - first[at] for at in arrays["watched"]], seconds
