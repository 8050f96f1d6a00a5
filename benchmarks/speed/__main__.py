"""Times our search and retraining steps and the peer's in alternation, on the same work. It needs Linux.

The contenders take turns, each turn in a new process, so that only one is ever in memory. The peer is
`xautodl` on PyTorch; it is installed in an environment of its own on first use.
"""

import argparse
import json
import statistics
import sys
import tempfile
import timeit
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed import start
from benchmarks.speed.turns import OUR_ALLOCATOR, Result, peer_python, take_turn
from export.latency import cpu_name
from models.cells.published import PUBLISHED

WORK = {"size": 32, "batch": 64, "channels": 16, "stretch": 8, "cell": PUBLISHED["adaptnas"].to_dict()}
WARM_UP_STEPS = 2
QUESTIONS = {"search": ["waiting_share"], "retrain": ["waiting_share", "onnx_latency_ms"]}
_PEAK_SIDE, _PEAK_TRIES = 2048, 8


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
    result["multiply_adds"] = statistics.median(reply["multiply_adds"] for reply in timed["peer_as_shipped"])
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


def peak_multiply_adds() -> float:
    """A second's worth, in NumPy's product of two large matrices, at its best."""
    matrix = np.ones((_PEAK_SIDE, _PEAK_SIDE), np.float32)
    return _PEAK_SIDE**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=_PEAK_TRIES))


def show(results: Result) -> None:
    print(
        f"{results['cpu']}, at most {2 * results['peak_multiply_adds'] / 1e9:.0f} GFLOPS in a matrix product"
    )
    for work in QUESTIONS:
        result = results[work]
        print(f"\n{work:<22}{'median':>10}{'quartiles':>14}{'memory':>10}{'ratio':>8}")
        for name, each in result["contenders"].items():
            low, median, high = each["quartiles_ms"]
            spread = f"{low:.0f}-{high:.0f}"
            print(f"{name:<22}{median:7.0f} ms{spread:>14}{each['peak_gb']:7.2f} GB{each['ratio']:8.2f}")
        print(f"the fastest peer's time over ours: {results[f'{work}_ratio']:.2f}")
        at_peak = 1000 * result["multiply_adds"] / results["peak_multiply_adds"]
        ours = result["contenders"]["ours"]["quartiles_ms"][1]
        print(f"its convolutions at that peak: {at_peak:.0f} ms, which is {at_peak / ours:.0%} of our time")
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
        start.ingest(workdir := Path(scratch, "run"))
        results: Result = {
            "cpu": cpu_name(),
            "peak_multiply_adds": peak_multiply_adds(),
            "first_iteration_seconds": start.first_iteration(),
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
