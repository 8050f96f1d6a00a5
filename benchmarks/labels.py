"""What labels gain, on the runs that `benchmarks.fields` has finished. The pairs' own labels answer.

    python -m benchmarks.labels DIR [PAIR ...] [--into=runs/fields] [--updates 20 50]

The teachers get up to 100 labels, picked in rounds of ten, at once or at random, for five seeds.
They are scored on the target's held-out images, which are never picked. With --updates, so many labels in
rounds instead update a copy of the run, and its export is scored on the fresh images.
"""

import argparse
import dataclasses
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

import adaptnas
from benchmarks.fields import protocol
from components.core.files import link_or_copy, read_json, read_progress, write_json
from components.core.text import table
from components.data import picks_table
from components.data.label_rounds import Row
from pipeline.engine import child
from pipeline.engine.folder import RunFolder
from pipeline.label.desk import Desk
from pipeline.label.learner import ROUND, Learner

COUNTS, SEEDS = (0, 10, 20, 30, 50, 70, 100), 5
WAYS = ("in rounds", "at once", "at random")
_STAGES = "ingest,teach,retrain,evaluate,export"


class Expert:
    def __init__(self, run: Path, field: Mapping[str, Path], seed: int) -> None:
        self._desk, self._field, self._seed = Desk(RunFolder(run)), field, seed
        self._learner, self._rounds = Learner(self._desk, seed, threads=1), list[Row]()

    def rows(self, way: str, count: int) -> list[Row]:
        desk = self._desk
        if way == "at once":
            return self._answered(self._learner.pick(desk.known([]), count))
        if way == "at random":
            drawn = np.random.default_rng(self._seed).permutation(desk.data.subset("target", "train").rows)
            return self._answered([desk.blank(at, "train") for at in drawn[:count]])
        for _ in range(len(self._rounds), count, ROUND):
            self._rounds += self._answered(self._learner.pick(desk.known(self._rounds), ROUND))
        return self._rounds[:count]

    def accuracy(self, rows: list[Row]) -> float:
        data, known = self._desk.data, self._desk.known(rows)
        held_out = (data.subset("target", "validation") + data.subset("target", "test")).rows
        answers = np.array(known.classes)[self._learner.labeling(known).of(held_out).argmax(1)]
        return float(np.mean(answers == [self._truth(self._desk.paths[at]) for at in held_out]))

    def estimate(self, rows: list[Row]) -> tuple[float, ...]:
        return dataclasses.astuple(self._learner.accuracy(self._desk.known(rows)))

    def _answered(self, rows: list[Row]) -> list[Row]:
        return [dataclasses.replace(row, label=self._truth(row.path)) for row in rows]

    def _truth(self, path: str) -> str:
        return self._field[Path(path).name].parent.name


def updated(pair: Path, into: Path, count: int, threads: int | None) -> tuple[float, str]:
    """The export's accuracy on fresh images, and what it is. A refused update leaves the old export."""
    (field, fresh), run = protocol.split(pair, into / "field"), into / f"run-{count}"
    if not read_progress(scores := run.with_suffix(".json")):
        if not run.exists():
            shutil.copytree(
                into / "run", run, copy_function=link_or_copy, ignore=shutil.ignore_patterns(".*")
            )
        picks_table.write(
            picks := run.with_suffix(".csv"), Expert(into / "run", field, 0).rows(WAYS[0], count)
        )
        flags = {"workdir": run, "target_labels_from": picks, "threads": threads, "stage": _STAGES}
        with child.start(flags) as process:
            if (status := process.wait()) not in (0, adaptnas.GateError.status):
                sys.exit(f"The update of {pair.name} failed.")
        right = np.array(adaptnas.load(run, threads).predict(fresh)) == [file.parent.name for file in fresh]
        write_json(
            scores, [right.mean(), "refused" if status else read_json(run / "retrain/summary.json")["title"]]
        )
    accuracy, title = read_json(scores)
    return accuracy, title


def report_teachers(pairs: list[Path], into: Path) -> None:
    found, estimates = np.zeros((len(pairs), SEEDS, len(WAYS), len(COUNTS))), []
    for at, seed in np.ndindex(len(pairs), SEEDS):
        own = into / pairs[at].name
        expert = Expert(own / "run", protocol.split(pairs[at], own / "field")[0], seed)
        found[at, seed] = [[expert.accuracy(expert.rows(way, count)) for count in COUNTS] for way in WAYS]
        estimates += [
            (found[at, seed, 0, COUNTS.index(count)], *expert.estimate(expert.rows(WAYS[0], count)))
            for count in (20, 50, 100)
        ]
    means, fifty = 100 * found.mean(0), COUNTS.index(50)
    rows = [
        (way, *(f"{x:.1f} ± {y:.1f}" for x, y in zip(z.mean(0), z.std(0, ddof=1), strict=True)))
        for way, z in zip(WAYS, means.swapaxes(0, 1), strict=True)
    ]
    print(table([("labels", *map(str, COUNTS)), *rows]))
    rows = [
        (x.name, *(f"{y:.1%}" for y in (z[0, 0], *z[:, fifty])))
        for x, z in zip(pairs, found.mean(1), strict=True)
    ]
    print(table([("50 labels", "none", *WAYS), *rows]))
    truth, said, low, high = 100 * np.transpose(estimates)
    print(
        f"the page's estimate: {np.abs(said - truth).mean():.1f} points off on average; its range holds "
        f"{np.sum((low <= truth) & (truth <= high))} of {len(truth)}, "
        f"and is {np.mean(high - low):.0f} points wide"
    )
    axes = (figure := Figure((5, 3), layout="constrained")).subplots()
    for way, own in zip(WAYS, means.swapaxes(0, 1), strict=True):
        axes.plot(COUNTS, own.mean(0), "o-", label=way)
        axes.fill_between(COUNTS, own.min(0), own.max(0), alpha=0.15)
    axes.set(xlabel="labels", ylabel="the teachers' accuracy, %", title=f"mean of {len(pairs)} pairs")
    axes.legend()
    axes.grid(alpha=0.3)
    figure.savefig(into / "labels.png", dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("pairs", nargs="*")
    parser.add_argument("--into", type=Path, default=Path("runs/fields"))
    parser.add_argument("--updates", type=int, nargs="+", default=[])
    parser.add_argument("--threads", type=int)
    given = parser.parse_intermixed_args()
    pairs = [given.folder / x for x in given.pairs] or sorted(x.parent for x in given.folder.glob("*/source"))
    if not pairs or not all((given.into / pair.name / "run/export").exists() for pair in pairs):
        parser.error(f"Run benchmarks.fields on these pairs first, with --into={given.into}.")
    for count in given.updates:
        found = [updated(pair, given.into / pair.name, count, given.threads) for pair in pairs]
        rows = [(pair.name, f"{x:.1%}", title) for pair, (x, title) in zip(pairs, found, strict=True)]
        print(
            table(
                [
                    (f"{count} labels", "fresh", ""),
                    *rows,
                    ("mean", f"{np.mean([x for x, _ in found]):.1%}", ""),
                ]
            )
        )
    if not given.updates:
        with threadpool_limits(1):
            report_teachers(pairs, given.into)


if __name__ == "__main__":
    main()
