"""Times our search and retraining steps and the peer's in alternation, on the same work. It needs Linux.

The contenders take turns, each turn in a new process, so that only one is ever in memory. The peer is
`xautodl` on PyTorch; it is installed in an environment of its own on first use.
"""

import argparse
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
WARM_UP_STEPS = 2
QUESTIONS = {"search": ["waiting_share"], "retrain": ["waiting_share", "onnx_latency_ms"]}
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


def take_turn(command: list[str], setup: Result, requests: Sequence[Any]) -> list[Result]:
    with subprocess.Popen(
        [*command, json.dumps(setup)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as worker:
        return [ask(worker, request) for request in requests]


def contest(work: str, python: Path, setup: Result, rounds: int, steps: int) -> Result:
    """Times the contenders in turn. Ours goes first, since the others follow the paths that it draws."""
    commands, count = contenders(work, python), WARM_UP_STEPS + steps
    timed: dict[str, list[Result]] = {name: [] for name in commands}
    result: Result = {}
    for seed in range(rounds):
        paths: list[Any] = [None] * count
        for name, command in commands.items():
            print(f"round {seed + 1} of {rounds}: {name}", file=sys.stderr)
            questions = QUESTIONS[work] if name == "ours" and seed == 0 else ()
            replies = take_turn(command, setup | {"seed": seed}, [*paths, *questions])
            timed[name] += replies[WARM_UP_STEPS:count]
            result |= {q: reply["answer"] for q, reply in zip(questions, replies[count:], strict=True)}
            if name == "ours":
                paths = [reply.get("paths") for reply in replies[:count]]
    result["contenders"] = {
        name: {
            "quartiles_ms": statistics.quantiles([1000 * reply["seconds"] for reply in replies], n=4),
            "peak_gb": max(reply["bytes"] for reply in replies) / 1e9,
        }
        for name, replies in timed.items()
    }
    for each in result["contenders"].values():
        each["ratio"] = each["quartiles_ms"][1] / result["contenders"]["ours"]["quartiles_ms"][1]
    return result


def contenders(work: str, python: Path) -> dict[str, list[str]]:
    ours = [sys.executable, "-m", "benchmarks.speed.ours", work]
    peer = [str(python), str(Path(__file__).with_name("peer.py")), work]
    return {
        "ours": [*ours, "source"],
        "peer_as_shipped": [*peer, "as_shipped"],
        "peer_channels_last": [*peer, "channels_last"],
        "peer_with_our_malloc": [*OUR_ALLOCATOR, *peer, "channels_last"],
        **({"ours_adaptnas_s": [*ours, "adaptnas_s"]} if work == "search" else {}),
    }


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
    for work in QUESTIONS:
        result = results[work]
        print(f"\n{work:<22}{'median':>10}{'quartiles':>14}{'memory':>10}{'ratio':>8}")
        for name, each in result["contenders"].items():
            low, median, high = each["quartiles_ms"]
            spread = f"{low:.0f}-{high:.0f}"
            print(f"{name:<22}{median:7.0f} ms{spread:>14}{each['peak_gb']:7.2f} GB{each['ratio']:8.2f}")
        print(f"the fastest peer's time over ours: {results[f'{work}_ratio']:.2f}")
        print(f"our time spent waiting for input: {result['waiting_share']:.1%}")
    print(f"\nstart to first search iteration, digits network: {results['first_iteration_seconds']:.1f} s")
    print(f"onnxruntime, one image on one thread: {results['retrain']['onnx_latency_ms']:.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="turns of each contender")
    parser.add_argument("--steps", type=int, default=5, help="timed steps in a turn")
    parser.add_argument("--peer_env", type=Path, default=Path(".venv-peer"), help="the peer's environment")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    flags = parser.parse_args()
    if flags.rounds < 1 or flags.steps < 2:
        parser.error("it takes at least one round of two steps")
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
        setup = WORK | {"ingest": str(workdir / "ingest")}
        for work in QUESTIONS:
            results[work] = contest(work, python, setup, flags.rounds, flags.steps)
            results[f"{work}_ratio"] = min(
                each["ratio"] for name, each in results[work]["contenders"].items() if name.startswith("peer")
            )
    if flags.json:
        print(json.dumps(results))
    else:
        show(results)


if __name__ == "__main__":
    main()
