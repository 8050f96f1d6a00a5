"""What the exports decide, on the runs that `benchmarks.fields` has finished.

    python -m benchmarks.decisions DIR [--into=runs/fields] [--parts none heat recall]

none: the share of blank frames, of the other pairs' images and of its own test images that get no class.
heat: how often blanking the hottest fifth of an image lowers its answer more than blanking a random fifth.
recall: a recall of 0.9 for the rarer of two classes, fitted to draws of 150 labels and tried on fresh images.
"""

import argparse
import dataclasses
import tempfile
import types
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_curve
from threadpoolctl import threadpool_limits

import adaptnas
from benchmarks.fields import protocol
from components.core.files import read_json
from components.core.sizes import size_of
from components.core.text import table
from components.data.store import NO_LABEL, Dataset, Subset
from components.data.tables.label_rounds import NONE_OF_THESE
from components.data.teacher import Teacher
from components.labeling.labeling import Labeling
from components.labeling.model import LabelModel
from components.labeling.task import Task
from components.quality import recall
from components.training.options import RetrainOptions
from components.training.probe import Probe
from components.training.problem import RetrainProblem

_OTHERS, _EXPLAINED, _SQUARES = (
    5,
    3,
    10,
)  # images of each other pair; of each pair; along a random mask's side
_DRAWS, _LABELS, _FOLDS, _SHARE = 20, 150, 5, 0.9


def none(pair: Path, run: Path, threads: int | None) -> list[float]:
    model, rng = adaptnas.load(run, threads), np.random.default_rng(0)
    levels = (0, 30, 128, 255, (20, 40, 200))
    blanks = [x + rng.normal(0, noise, (224, 224, 1)) * np.ones(3) for x in levels for noise in (0, 3)]
    folders = (each for each in sorted(pair.parent.glob("*/target")) if each.parent != pair)
    others = [x for each in folders for x in rng.choice(np.array(sorted(each.glob("*/*"))), _OTHERS)]
    answers = model.predict(np.clip(blanks, 0, 255).astype(np.uint8)), model.predict(others)
    test = read_json(run / "evaluate/metrics.json")["target"]
    return [
        *(x.count(None) / len(x) for x in answers),
        test["predicted"].get(NONE_OF_THESE, 0) / test["images"],
    ]


def heat(pair: Path, run: Path, threads: int | None) -> list[float]:
    """Beside scattered squares, and beside the same hot area in another place."""
    model, rng, wins = adaptnas.load(run, threads), np.random.default_rng(0), []
    size = size_of(read_json(run / "export/model.json")["preprocessing"]["size"])
    images = Dataset(run / "ingest").at(size).subset("target", "test").take(slice(_EXPLAINED), size)
    for image, found in zip(images, model.explain(images), strict=True):
        hot, places = found > np.quantile(found, 0.8), (np.arange(x) * _SQUARES // x for x in found.shape)
        squares = rng.permutation(_SQUARES**2).reshape(_SQUARES, -1)[np.ix_(*places)] < _SQUARES**2 / 5
        masks = np.zeros_like(hot), hot, squares, np.roll(hot, rng.integers(found.shape), (0, 1))
        gray = image.mean((0, 1)).astype(np.uint8)
        whole, *blanked = model.probabilities([np.where(mask[..., None], gray, image) for mask in masks])
        wins.append([blanked[0][whole.argmax()] < each[whole.argmax()] for each in blanked[1:]])
    return np.mean(wins, 0).tolist()


def recalls(pair: Path, run: Path, threads: int | None) -> list[float]:
    """A linear probe on the largest teacher, and the label model, are fitted anew for each draw and fold."""
    data, teacher = Dataset(run / "ingest"), Teacher(run / "teach")
    (field, fresh), trained = (
        protocol.split(pair, run.parent / "field"),
        read_json(run / "retrain/summary.json"),
    )
    key, classes = max(teacher.members, key=lambda each: teacher.members[each].weight), trained["classes"]
    stored = teacher.embeddings(key)
    truth = np.array([classes.index(field[Path(path).name].parent.name) for path in data.paths("target")])
    wanted, rare = (
        np.array([classes.index(file.parent.name) for file in fresh]),
        int(np.bincount(truth).argmin()),
    )
    embeddings = {
        **stored,
        "fresh": protocol.embedded(teacher, data, fresh, threads, key),
    }
    features: Any = types.SimpleNamespace(take=lambda batch, *_: embeddings[batch.domain][batch.rows])
    options = RetrainOptions.from_flags(read_json(run / "run.json")["options"])
    problem, first = RetrainProblem.make(options, data, teacher), Labeling(Task.of(data, teacher))

    def logits(known: np.ndarray, images: Subset) -> np.ndarray:
        labels = np.where(np.isin(first.anchors.rows, known), truth[first.anchors.rows], NO_LABEL)
        soft, target = np.zeros((len(truth), 2)), dataclasses.replace(first.anchors, labels=labels)
        soft[target.rows] = LabelModel.fit(first.opinions, labels)(first.opinions)[:, :-1]
        with tempfile.TemporaryDirectory() as scratch:
            np.save(file := Path(scratch, "soft.npy"), soft)
            target = target[~np.isin(target.rows, images.rows)] if images.domain == "target" else target
            own = dataclasses.replace(
                problem, target=target, teacher=dataclasses.replace(teacher, labels=file)
            )
            return np.log(Probe.fit(own, features, options).probabilities(images) + 1e-30)

    found = []
    for seed in range(_DRAWS):
        rows, crossed = (
            np.random.default_rng(seed).permutation(first.anchors.rows)[:_LABELS],
            np.zeros((_LABELS, 2)),
        )
        for fold in (np.argsort(truth[rows], kind="stable")[at::_FOLDS] for at in range(_FOLDS)):
            crossed[fold] = logits(
                np.delete(rows, fold), Subset(truth, rows[fold], truth[rows[fold]], "target")
            )
        weights = recall.weights(crossed, truth[rows], np.zeros(_LABELS, bool), {rare: _SHARE})
        scores = logits(rows, Subset(wanted, np.arange(len(fresh)), wanted, "fresh"))
        alarms = (scores + np.log(weights)).argmax(1) == rare
        rates, hits, _ = roc_curve(wanted == rare, scores[:, rare] - scores[:, 1 - rare])
        own = alarms[wanted == rare].mean()
        found.append([own >= _SHARE, own, alarms[wanted != rare].mean(), rates[hits >= _SHARE][0]])
    return np.mean(found, 0).tolist()


def main() -> None:
    parts: dict[str, Any] = {
        "none": (none, "blank frames", "other fields", "its own"),
        "heat": (heat, "beats scattered squares", "beats the area elsewhere"),
        "recall": (recalls, "draws that hold", "recall", "false alarms", "at exactly 90%"),
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--into", type=Path, default=Path("runs/fields"))
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    for name in given.parts:
        (measure, *titles), pairs = parts[name], sorted(x.parent for x in given.folder.glob("*/source"))
        pairs = [x for x in pairs if name != "recall" or len(list(x.glob("source/*"))) == 2]
        with threadpool_limits(1):
            found = {x.name: measure(x, given.into / x.name / "run", given.threads) for x in pairs}
        found["mean"] = np.mean(list(found.values()), 0)
        print(
            table([("", *titles), *((x, *(f"{y:.1%}" for y in row)) for x, row in found.items())]), flush=True
        )


if __name__ == "__main__":
    main()
