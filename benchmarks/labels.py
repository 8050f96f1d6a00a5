"""What labels gain, on the runs that `benchmarks.fields` has finished. The pairs' own labels answer.

    python -m benchmarks.labels DIR [PAIR ...] [--into=runs/fields] [--counts 10 20 50] [--seeds=3]

So many labels are picked in rounds of ten, and update a copy of the run. Its export is scored on the fresh
images. Six wrong labels are also planted among sixty, and looked for among the first ten that are pointed
out. Finished work is not repeated.
"""

import argparse
import dataclasses
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import adaptnas
from benchmarks.fields import protocol
from components.core.files import link_or_copy, read_json, read_progress, write_json
from components.core.text import table
from components.data.tables import picks_table
from components.data.tables.label_rounds import Row
from components.labeling.model import ROUND
from pipeline.engine import child
from pipeline.engine.folder import RunFolder
from pipeline.label.desk import Desk
from pipeline.label.learner import Learner

_STAGES = "ingest,teach,tune,retrain,evaluate,export"
_PLANTED, _AMONG = 6, 60


class Expert:
    def __init__(self, run: Path, field: Mapping[str, Path], seed: int) -> None:
        self._desk, self._field, self._seed = Desk(RunFolder(run)), field, seed
        self._learner, self._rows = Learner(self._desk, seed, threads=1), list[Row]()

    def rows(self, count: int) -> list[Row]:
        for _ in range(len(self._rows), count, ROUND):
            picks = self._learner.pick(self._desk.known(self._rows), ROUND)
            self._rows += [
                dataclasses.replace(x, label=self._field[Path(x.path).name].parent.name) for x in picks
            ]
        return self._rows[:count]

    def planted_found(self) -> int:
        rng, rows = np.random.default_rng(self._seed), self.rows(_AMONG)
        for at in (planted := rng.choice(len(rows), _PLANTED, replace=False)):
            others = [name for name in self._desk.classes if name != rows[at].label]
            rows[at] = dataclasses.replace(rows[at], label=others[rng.integers(len(others))])
        shown = self._learner.findings(self._desk.known(rows)).suspects[:10]
        return len(
            {x.row for x in shown if x.domain == "target"} & {self._desk.place(rows[at]) for at in planted}
        )


def updated(
    first: Path, rows: list[Row], fresh: list[Path], name: str, threads: int | None
) -> dict[str, Any]:
    """The export's accuracy on the fresh images. A refused update leaves the old export."""
    run = first.with_name(name)
    if not read_progress(scores := run.with_suffix(".json")):
        shutil.rmtree(run, ignore_errors=True)
        shutil.copytree(first, run, copy_function=link_or_copy, ignore=shutil.ignore_patterns(".*"))
        picks_table.write(picks := run.with_suffix(".csv"), rows)
        with child.start(
            {"workdir": run, "target_labels_from": picks, "threads": threads, "stage": _STAGES}
        ) as process:
            if (status := process.wait()) not in (0, adaptnas.GateError.status):
                sys.exit(f"The update {run} failed.")
        right = np.array(adaptnas.load(run, threads).predict(fresh)) == [file.parent.name for file in fresh]
        title = read_json(run / "retrain/summary.json")["title"]
        write_json(scores, {"accuracy": right.mean(), "refused": bool(status), "title": title})
        shutil.rmtree(run)
    return read_json(scores)


def plot(found: np.ndarray, counts: list[int], names: list[str], file: Path) -> None:
    axes = (figure := Figure((6, 3.4), layout="constrained")).subplots()
    for name, own in zip(names, found.mean(1), strict=True):
        axes.plot(counts, own, ".-", linewidth=1, label=name)
    axes.plot(counts, found.mean((0, 1)), "ko-", linewidth=2.5, label="mean")
    axes.set(xlabel="labels", ylabel="the export's accuracy on fresh images, %", xticks=counts)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center")
    figure.savefig(file, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("pairs", nargs="*")
    parser.add_argument("--into", type=Path, default=Path("runs/fields"))
    parser.add_argument("--counts", type=int, nargs="+", default=[10, 20, 50])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--threads", type=int)
    given = parser.parse_intermixed_args()
    names = given.pairs or sorted(x.parent.name for x in given.folder.glob("*/source"))
    if not names or not all((given.into / name / "scores.json").exists() for name in names):
        parser.error(f"Run benchmarks.fields on these pairs first, with --into={given.into}.")

    found, planted = (
        np.zeros((len(names), given.seeds, 1 + len(given.counts))),
        np.zeros((len(names), given.seeds)),
    )
    refused = 0
    for at, seed in np.ndindex(planted.shape):
        into = given.into / names[at]
        field, fresh = protocol.split(given.folder / names[at], into / "field")
        expert = Expert(into / "run", field, seed)
        updates = [
            updated(into / "run", expert.rows(x), fresh, f"run-{x}-{seed}", given.threads)
            for x in given.counts
        ]
        found[at, seed] = [
            read_json(into / "scores.json")["found"]["fresh"],
            *(x["accuracy"] for x in updates),
        ]
        planted[at, seed], refused = expert.planted_found(), refused + sum(x["refused"] for x in updates)

    def row(name: str, scores: np.ndarray, caught: np.ndarray) -> tuple[str, ...]:
        spreads = zip(scores.mean(0), scores.std(0, ddof=len(scores) > 1), strict=True)
        return name, *(f"{x:.1f} ± {y:.1f}" for x, y in spreads), f"{caught.mean():.1f}"

    rows = [*map(row, names, 100 * found, planted), row("mean", 100 * found.mean(0), planted)]
    print(table([("labels", "0", *map(str, given.counts), f"found of {_PLANTED}"), *rows]))
    print(f"{refused} updates were refused.")
    plot(100 * found, [0, *given.counts], names, given.into / "labels.png")


if __name__ == "__main__":
    main()
