"""Time, memory and disk of each stage of a whole run, on two numbers of photographs. It needs Linux.

    python -m benchmarks.scale --source=pacs/photo --target=pacs/art [--counts 10000 100000]

The photographs are random crops of the given ones, half in each domain. MobileNetV4 is the teacher and, at
128 px, the backbone. Each stage has a process of its own, on one thread. Memory is the peak of its anonymous
pages, which leaves out the file cache.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.crops import megabytes, write_crops
from components.core.shared_options import SMALL_BACKBONES, SMALLEST
from components.core.text import table

_STAGES = ("ingest", "teach", "search,derive,tune", "retrain", "evaluate", "export", "report")
_SIDE = 128


def measure(flags: list[str], log: Path) -> tuple[float, float]:
    """CPU seconds and MB."""
    started, peak = sum(os.times()[2:4]), 0
    command = [sys.executable, "-m", "pipeline.run", *flags]
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        while process.poll() is None:
            if found := re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                peak = max(peak, int(found[1]))
            time.sleep(0.05)
    if process.returncode:
        sys.exit(log.read_text())
    return sum(os.times()[2:4]) - started, peak * 1024 / 1e6


def costs(source: Path, target: Path, count: int, root: Path) -> np.ndarray:
    """For each stage: CPU seconds, MB of memory, and MB that it leaves on the disk."""
    for name, given in (("source", source), ("target", target)):
        write_crops(
            sorted(given.glob("*/*")), root / name, range(count // 2), name == "source", (_SIDE, _SIDE)
        )
    flags = [f"--{name}={root / name}" for name in ("source", "target", "workdir")]
    flags += [f"--image_size={_SIDE}", f"--pretrained={SMALL_BACKBONES[SMALLEST]}", "--threads=1"]
    found = []
    for stages in _STAGES:
        own = measure([*flags, f"--stage={stages}"], root / "log")
        found.append([*own, sum(megabytes((root / "workdir" / x).rglob("*")) for x in stages.split(","))])
        print(f"{count:,} images, {stages}:", *np.round(found[-1], 1), file=sys.stderr)
    return np.array(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--source", type=Path, required=True)
    parser.add_argument("--target", type=Path, required=True)
    parser.add_argument("--counts", type=int, nargs=2, default=[10_000, 100_000], help="in both domains")
    given, found = parser.parse_args(), []
    for count in given.counts:
        with tempfile.TemporaryDirectory() as scratch:
            found.append(costs(given.source, given.target, count, Path(scratch)))
    rows = [
        (name, *(f"{a:,.0f} to {b:,.0f} ({b / a:.1f}x)" for a, b in zip(small, large, strict=True)))
        for name, small, large in zip(_STAGES, *found, strict=True)
    ]
    print(table([("", "CPU seconds", "MB of memory", "MB of disk"), *rows]))


if __name__ == "__main__":
    main()
