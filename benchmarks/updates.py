"""Disk and time of a run and five updates, each with 1% more photographs and 20 more labels.

    python -m benchmarks.updates --source=pacs/photo --target=pacs/art [--counts 1000 10000]

The photographs are random crops of the given ones, enlarged to 640 px. MobileNetV4 is the teacher and the
backbone. Disk counts a file once, however many links it has. The last model then answers for stored copies
and their originals, and looks for drift in new batches of the same target.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import adaptnas
from benchmarks.crops import megabytes, write_crops
from components.core.shared_options import SMALL_BACKBONES, SMALLEST
from components.core.text import table
from components.data.store import Dataset
from export.inference import Classifier

_UPDATES, _LABELS = 5, 20
_COMPARED, _BATCHES, _BATCH, _UNUSED = 500, 20, 50, 10**9


def _cpu_seconds() -> float:
    return os.times().children_user + os.times().children_system


def checks(run: Path, paintings: Sequence[Path], threads: int | None) -> str:
    model, data, alarms = adaptnas.load(run, threads), Dataset(run / "ingest"), 0
    network = Classifier(model.file, threads)
    images = data.at(size := network.image_shape[0]).everything("target")[:_COMPARED]
    names = np.array([*model.classes, None])
    stored = [names[network.decide(images.take([at], size))[1][0]] for at in range(len(images))]
    same = np.array(stored) == np.array(model.predict(data.paths("target")[: len(images)]))
    for batch in range(_BATCHES):
        with tempfile.TemporaryDirectory() as scratch:
            start = _UNUSED + batch * _BATCH
            write_crops(paintings, Path(scratch), range(start, start + _BATCH), by_class=False)
            alarms += model.evaluate(scratch)["drift"] is not False
    return f"the same answer on {same.sum()} of {len(same)} copies; drift in {alarms} of {_BATCHES} batches"


def rows(source: Path, target: Path, count: int, root: Path, threads: int | None) -> list[tuple[str, ...]]:
    photographs, paintings, run = sorted(source.glob("*/*")), sorted(target.glob("*/*")), root / "run"
    write_crops(photographs, root / "source", range(count // 2), by_class=True)
    write_crops(paintings, root / "target", range(count // 2), by_class=False)

    def command(module: str, *flags: str) -> None:
        words = [sys.executable, "-m", f"pipeline.{module}", f"--workdir={run}", *flags]
        if (done := subprocess.run(words, capture_output=True, text=True)).returncode:
            sys.exit(done.stderr[-2000:])

    def row(title: str, module: str, *flags: str) -> tuple[str, ...]:
        started = _cpu_seconds()
        command(module, *flags)
        sizes = root.glob("[st]*/**/*.jpg"), run.glob("**/shard_*"), run.rglob("*")
        return (
            f"{count:,}",
            title,
            f"{_cpu_seconds() - started:.0f}",
            *(f"{megabytes(x):.0f}" for x in sizes),
        )

    first = [f"--{name}={root / name}" for name in ("source", "target")] + [f"--threads={threads or ''}"]
    found = [row("the first run", "run", *first, f"--pretrained={SMALL_BACKBONES[SMALLEST]}")]
    for week in range(1, _UPDATES + 1):
        command("label", f"--count={_LABELS}", f"--output={(picks := root / f'{week}.csv')}")
        header, *picked = csv.reader(picks.read_text("utf-8-sig").splitlines())
        with picks.open("w", newline="") as file:
            filled = ([path, Path(path).name.rpartition("-")[0], *rest] for path, _, *rest in picked)
            csv.writer(file).writerows([header, *filled])
        write_crops(
            paintings, root / f"target/week{week}", range(week * count, week * count + count // 100), False
        )
        found.append(row(f"update {week}", "run", f"--target_labels_from={picks}"))
    return [*found, row("--keep=1", "versions", "--keep=1")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--source", type=Path, required=True)
    parser.add_argument("--target", type=Path, required=True)
    parser.add_argument("--counts", type=int, nargs="+", default=[1000, 10_000], help="in both domains")
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    for count in given.counts:
        with tempfile.TemporaryDirectory() as scratch:
            found = rows(given.source, given.target, count, Path(scratch), given.threads)
            checked = checks(Path(scratch, "run"), sorted(given.target.glob("*/*")), given.threads)
        print(
            table([("images", "", "CPU seconds", "MB of files", "MB stored", "MB in the run"), *found]),
            checked,
            sep="\n",
            flush=True,
        )


if __name__ == "__main__":
    main()
