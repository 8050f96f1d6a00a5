"""Seconds from starting the command to the end of the first search iteration, here and in another checkout.

python -m benchmarks.speed.start [--rounds=3] [CHECKOUT]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parents[2]
_DATA = [
    "--preset=digits",
    "--source=builtin:mnist5k",
    "--target=builtin:optdigits",
    "--search_batch_size=64",
]


def ingest(workdir: Path, checkout: Path = HERE) -> list[str]:
    """Returns the command that goes on with the run."""
    run = [sys.executable, "-m", "pipeline.run", f"--workdir={workdir}"]
    subprocess.run([*run, "--stage=ingest", *_DATA], cwd=checkout, check=True, capture_output=True)
    return run


def first_iteration(checkout: Path = HERE) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        search = [*ingest(Path(scratch), checkout), "--stage=search", "--checkpoint_seconds=0"]
        start = time.perf_counter()
        with subprocess.Popen(search, cwd=checkout, stderr=subprocess.DEVNULL) as process:
            while not Path(scratch, "search.partial", "checkpoint.npz").exists():
                if process.poll() is not None:
                    sys.exit(f"This failed: {process.args!r}")
                time.sleep(0.05)
            process.kill()
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path, nargs="?")
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()
    checkouts = [HERE, *filter(None, [flags.checkout])]
    rounds = [list(map(first_iteration, checkouts)) for _ in range(flags.rounds)]
    for checkout, seconds in zip(checkouts, zip(*rounds, strict=True), strict=True):
        print(f"{checkout}: {statistics.median(seconds):.1f} s ({min(seconds):.1f} to {max(seconds):.1f})")
    if flags.checkout:
        print("this one's time over the other's:", *(f"{ours / other:.2f}" for ours, other in rounds))


if __name__ == "__main__":
    main()
