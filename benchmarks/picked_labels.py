"""What picked labels gain the exported model and its teacher, beside as many random ones.

    python -m benchmarks.picked_labels --workdir=RUN --into=DIR [--count=50] [--seeds=3]

RUN is finished, and hid its target labels, which now answer for the labeler. Each pair of updates is scored
on the target images that neither has a label for.
"""

import argparse
import csv
import shutil
import time
from pathlib import Path

import numpy as np

from components.assessment.stored import Stored
from components.core.files import link_or_copy, read_json
from components.core.text import table
from components.data.store import SPLITS, Dataset
from components.data.teacher import Teacher
from pipeline.engine import child
from pipeline.engine.folder import RunFolder
from pipeline.label import picking


def _update(run: Path, into: Path, rows: np.ndarray, seed: int) -> None:
    data, file = Dataset(run / "ingest"), into.with_suffix(".csv")
    labels, paths = np.load(data.folder / "target/scoring_labels.npy"), data.paths("target")
    if not into.exists():
        shutil.copytree(run, into, copy_function=link_or_copy, ignore=shutil.ignore_patterns(".*"))
    with file.open("w", newline="") as text:
        lines = ((paths[row], data.classes[labels[row]], "train") for row in rows)
        csv.writer(text).writerows([("path", "label", "purpose"), *lines])
    started, flags = time.monotonic(), {"target_labels_from": file, "seed": seed, "accept_worse": True}
    with child.start(flags | {"workdir": into}) as process:
        if process.wait():
            raise SystemExit(f"The update in {into} failed.")
    print(f"{into.name}: {time.monotonic() - started:.0f} s", flush=True)


def _accuracies(run: Path, labeled: np.ndarray) -> list[float]:
    """The model's, and its teacher's if it has one."""
    data, head = Dataset(run / "ingest"), tuple(read_json(run / "evaluate/metrics.json")["classes"])
    stored, hits = Stored(run / "evaluate", data, head), []
    teacher = Teacher.among({"teach": run / "teach"}) if (run / "teach").exists() else None
    for split in SPLITS:
        found = stored.scored("target", split)
        rows = data.subset("target", split).rows[: len(found.labels)]
        answers = [found.predicted, *([teacher.soft_labels(rows, head).argmax(1)] if teacher else [])]
        hits.append(np.equal(answers, found.labels)[:, ~np.isin(rows, labeled)])
    return np.concatenate(hits, 1).mean(1).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for flag in ("workdir", "into"):
        parser.add_argument(f"--{flag}", type=Path, required=True)
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    run, train, scores = given.workdir, Dataset(given.workdir / "ingest").subset("target", "train"), []
    for seed in range(given.seeds):
        arms = {
            "random": np.random.default_rng(seed).choice(train.rows, given.count, replace=False),
            "picked": np.array([each.row for each in picking.pick(RunFolder(run), given.count, 0, seed, 1)]),
        }
        folders = [given.into / f"{name}-{seed}" for name in arms]
        for folder, rows in zip(folders, arms.values(), strict=True):
            _update(run, folder, rows, seed)
        scores.append([_accuracies(each, np.concatenate(list(arms.values()))) for each in (run, *folders)])
    for name, found in zip(("model", "teacher"), 100 * np.transpose(scores, (2, 0, 1)), strict=False):
        rows = [[f"seed {seed}", *(f"{x:.1f}" for x in each)] for seed, each in enumerate(found)]
        print(table([[name, "before", "random", "picked"], *rows]))
        lead = found[:, 2] - found[:, 1]
        print(f"picked leads by {lead.mean():.2f} points ({lead.min():.2f} to {lead.max():.2f})")


if __name__ == "__main__":
    main()
