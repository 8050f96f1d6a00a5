"""How time and memory grow with the data: ingest, then a stretch of training, on two sizes of folder.

    python -m benchmarks.ingest_scale [--small=10000] [--large=100000] [--steps=200]

Memory is the peak of the process's anonymous pages, which leaves out the file cache. It needs Linux.
"""

import argparse
import dataclasses
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

CLASSES, FILE_SIDE, IMAGE_SIZE = 10, 64, 32


@dataclasses.dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def write_images(root: Path, count: int) -> None:
    """Writes `count` different JPEG files, half in each domain."""
    random = np.random.default_rng(0)
    for index in range(count):
        folder = root / ("source", "target")[index % 2] / str(index // 2 % CLASSES)
        folder.mkdir(parents=True, exist_ok=True)
        blotches = Image.fromarray(random.integers(0, 256, (8, 8, 3), np.uint8))
        blotches.resize((FILE_SIDE, FILE_SIDE)).save(folder / f"{index}.jpg")


def measure(flags: list[str], log: Path) -> Cost:
    start, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "pipeline.run", *flags]
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        while process.poll() is None:
            if found := re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                peak = max(peak, int(found[1]))
            time.sleep(0.02)
    if process.returncode:
        sys.exit(log.read_text())
    return Cost(time.perf_counter() - start, peak * 1024 / 1e6)


def costs(count: int, steps: int) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        write_images(root, count)
        flags = [f"--{name}={root / name}" for name in ("source", "target", "workdir")]
        flags += [f"--image_size={IMAGE_SIZE}", "--genotype=adaptnas", "--pretrained=none"]
        flags += [f"--retrain_steps={steps}"] if steps else []
        # Separate processes, so that TensorFlow's memory cannot hide growth in ingest's.
        runs = {"ingest": "ingest", "unchanged": "ingest", "training": "ingest,derive,tune,retrain"}
        return {
            name: measure([*flags, f"--stage={stages}"], root / "log")
            for name, stages in runs.items()
            if steps or name != "training"
        }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--small", type=int, default=10_000, help="images in the smaller run")
    parser.add_argument("--large", type=int, default=100_000, help="images in the larger run")
    parser.add_argument("--steps", type=int, default=200, help="steps of retraining; 0 leaves it out")
    parser.add_argument("--json", action="store_true", help="print only the ratios, as JSON")
    flags = parser.parse_args()
    small, large = costs(flags.small, flags.steps), costs(flags.large, flags.steps)

    ratios = {"images_ratio": flags.large / flags.small}
    lines = [f"{'images':<12}{flags.small:>20,}{flags.large:>20,}{'time':>8}{'memory':>8}"]
    for name in small:
        ratios[f"{name}_time_ratio"] = slower = large[name].seconds / small[name].seconds
        ratios[f"{name}_memory_ratio"] = larger = large[name].megabytes / small[name].megabytes
        cells = "".join(
            f"{each[name].seconds:9.1f} s{each[name].megabytes:6.0f} MB" for each in (small, large)
        )
        lines.append(f"{name:<12}{cells}{slower:7.2f}x{larger:7.2f}x")
    print(json.dumps(ratios) if flags.json else "\n".join(lines))


if __name__ == "__main__":
    main()
