"""Times our search and retraining steps and the peer's in alternation, on the same work. It needs Linux.

Each contender has a process of its own, and only one runs at a time; together they hold up to 7 GB. The peer
is `xautodl` on PyTorch; it is installed in an environment of its own on first use.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from export.latency import cpu_name
from models.published import PUBLISHED

WORK = {"size": 32, "batch": 64, "channels": 16, "stretch": 8, "cell": PUBLISHED["adaptnas"].to_dict()}
LAYOUTS = ("as_shipped", "channels_last")
WARM_UP_ROUNDS = 2
OUR_ALLOCATOR = ("env", "MALLOC_MMAP_MAX_=0", f"MALLOC_TRIM_THRESHOLD_={2**31 - 1}", "MALLOC_ARENA_MAX=1")
Worker = subprocess.Popen[str]
Result = dict[str, Any]


def peer_python(folder: Path) -> Path:
    python = folder / "bin" / "python"
    if not python.exists() or subprocess.run([python, "-c", "import torch, xautodl"], check=False).returncode:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        for packages in (["torch==2.13.0", "numpy"], ["--no-deps", "xautodl==1.0.0"]):
            subprocess.run([python, "-m", "pip", "install", *packages], check=True, stdout=sys.stderr)
    return python


def ask(worker: Worker, request: Any = None) -> Result:
    assert worker.stdin and worker.stdout
    print(json.dumps(request), file=worker.stdin, flush=True)
    if not (reply := worker.stdout.readline()):
        sys.exit(f"This contender failed: {worker.args!r}")
    return json.loads(reply)


def contest(commands: dict[str, list[str]], ingest: Path, rounds: int, then: Sequence[str] = ()) -> Result:
    """Times the contenders in turn; the first is asked the questions in `then` afterwards."""
    setup, leader = json.dumps(WORK | {"ingest": str(ingest)}), next(iter(commands))
    with contextlib.ExitStack() as stack:
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        workers = {
            name: stack.enter_context(subprocess.Popen([*each, setup], **pipes))
            for name, each in commands.items()
        }
        replies: dict[str, list[Result]] = {name: [] for name in workers}
        for _ in range(WARM_UP_ROUNDS + rounds):
            for name, worker in workers.items():
                time.sleep(0.2)  # lets the last contender's threads stop spinning
                replies[name].append(
                    ask(worker, None if name == leader else replies[leader][-1].get("paths"))
                )
        result: Result = {question: ask(workers[leader], question)["answer"] for question in then}
    result["contenders"] = {}
    for name, each in replies.items():
        quartiles = statistics.quantiles([1000 * reply["seconds"] for reply in each[WARM_UP_ROUNDS:]], n=4)
        result["contenders"][name] = {"quartiles_ms": quartiles, "peak_gb": each[-1]["bytes"] / 1e9}
    ours, *others = (each["quartiles_ms"][1] for each in result["contenders"].values())
    return result | {"ratio": min(others) / ours}


def ours(work: str, method: str = "source") -> list[str]:
    return [sys.executable, "-m", "benchmarks.speed.ours", work, method]


def peers(work: str, python: Path, allocator: bool) -> dict[str, list[str]]:
    script = [*(OUR_ALLOCATOR if allocator else ()), str(python), str(Path(__file__).with_name("peer.py"))]
    return {f"peer_{layout}": [*script, work, layout] for layout in LAYOUTS}


def first_iteration(run: list[str], workdir: Path) -> float:
    """Seconds from starting the real command to the checkpoint after its first iteration."""
    start = time.perf_counter()
    with subprocess.Popen(
        [*run, "--stage=search", "--checkpoint_seconds=0"], stderr=subprocess.DEVNULL
    ) as process:
        while not (workdir / "search.partial" / "checkpoint.npz").exists():
            if process.poll() is not None:
                sys.exit(f"This failed: {process.args!r}")
            time.sleep(0.05)
        process.kill()
    return time.perf_counter() - start


def show(results: Result) -> None:
    print(results["cpu"])
    for work in ("search", "retrain", "adversarial"):
        result = results[work]
        print(f"\n{work:<22}{'median':>10}{'quartiles':>14}{'memory':>10}")
        for name, each in result["contenders"].items():
            low, median, high = each["quartiles_ms"]
            print(f"{name:<22}{median:7.0f} ms{low:9.0f}-{high:<4.0f}{each['peak_gb']:7.2f} GB")
        print(f"the faster other's time over the first's: {result['ratio']:.2f}")
        if "waiting_share" in result:
            print(f"our time spent waiting for input: {result['waiting_share']:.1%}")
    print(f"\nstart to first search iteration, digits network: {results['first_iteration_seconds']:.1f} s")
    print(f"onnxruntime, one image on one thread: {results['retrain']['onnx_latency_ms']:.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--rounds", type=int, default=15, help="timed steps of each contender")
    parser.add_argument("--peer_env", type=Path, default=Path(".venv-peer"), help="the peer's environment")
    parser.add_argument("--peer_allocator", action="store_true", help="lend the peer our malloc settings")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    flags = parser.parse_args()
    python = peer_python(flags.peer_env)
    with tempfile.TemporaryDirectory() as scratch:
        workdir = Path(scratch, "run")
        run = [sys.executable, "-m", "pipeline.run", f"--workdir={workdir}"]
        data = [
            "--source=builtin:mnist5k",
            "--target=builtin:optdigits",
            f"--search_batch_size={WORK['batch']}",
        ]
        subprocess.run([*run, "--stage=ingest", "--preset=digits", *data], check=True, capture_output=True)
        results: Result = {
            "cpu": cpu_name(),
            "first_iteration_seconds": first_iteration(run, workdir),
        }
        for work, then in (("search", ["waiting_share"]), ("retrain", ["waiting_share", "onnx_latency_ms"])):
            commands = {"ours": ours(work), **peers(work, python, flags.peer_allocator)}
            results[work] = contest(commands, workdir / "ingest", flags.rounds, then)
            results[f"{work}_ratio"] = results[work]["ratio"]
        commands = {method: ours("search", method) for method in ("source", "adaptnas_s")}
        results["adversarial"] = contest(commands, workdir / "ingest", flags.rounds)
    if flags.json:
        print(json.dumps(results))
    else:
        show(results)


if __name__ == "__main__":
    main()
