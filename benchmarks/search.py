"""What the search of sub-networks and its recipe buy, on the runs that `benchmarks.fields` has finished.

    python -m benchmarks.search DIR [PAIR ...] [--into=runs/fields] [--seeds=3] [--parts search recipe]

search: within the whole backbone's cost at 64 and at 96 px, the best path against a random one that uses half
of that or more, both retrained from the supernet; and against the whole backbone, trained for as many images
as search and retraining together. Also the best path of a search without the discriminator. On fresh images.
recipe: the whole backbone at 96 px, varying cutout and the auxiliary heads. On the field's held-out images.
"""

import argparse
import dataclasses
import functools
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.fields import protocol
from components.core import runtime
from components.core.files import Progress, link_or_copy, read_json
from components.core.shared_options import SMALLEST, RuntimeOptions
from components.core.text import table
from components.data.decoding.images import Preprocessing, load_image
from components.data.store import Dataset
from components.data.teacher import Teacher
from components.features import hub
from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem
from models.spec import ModelSpec
from pipeline.engine import child

_SIZES = (64, 96)
_RECIPES: dict[str, dict[str, Any]] = {
    "cutout of an eighth": {"cutout": 0.125},
    "no cutout": {"cutout": 0.0},
    "cutout of a quarter": {"cutout": 0.25},
    "an eighth, no auxiliary heads": {"cutout": 0.125, "auxiliary_weight": 0.0},
}


class Pair:
    def __init__(self, pair: Path, into: Path, threads: int | None) -> None:
        self._run, self._threads = into / "run", threads
        self._data, self._teacher = Dataset(self._run / "ingest"), Teacher(self._run / "teach")
        self._backbones, (field, self._fresh) = (
            hub.recorded(self._teacher),
            protocol.split(pair, into / "field"),
        )
        held_out = self._data.subset("target", "validation") + self._data.subset("target", "test")
        self._held_out = [field[Path(self._data.paths("target")[row]).name] for row in held_out.rows]

    def search(self, seed: int) -> Iterator[tuple[str, Any]]:
        fresh = functools.partial(self._accuracy, self._fresh, seed)
        for size in _SIZES:
            whole = self._whole(size)
            yield f"searched, {size}", lambda whole=whole: fresh(*self._path(seed, 1, whole))
            yield f"random, {size}", lambda whole=whole: fresh(*self._path(seed, 1, whole, drawn=True))
            yield f"whole, {size}", lambda whole=whole: fresh(whole, None, longer=2)
        yield f"no discriminator, {size}", lambda: fresh(*self._path(seed, 0, whole))

    def recipe(self, seed: int) -> Iterator[tuple[str, Any]]:
        for name, changes in _RECIPES.items():
            whole, search = self._whole(_SIZES[-1]), self._searched(seed, 1)
            yield name, functools.partial(self._accuracy, self._held_out, seed, whole, search, **changes)

    def _whole(self, size: int) -> ModelSpec:
        return ModelSpec(size, self._backbones[SMALLEST], self._backbones[SMALLEST].depth)

    def _searched(self, seed: int, gamma: int) -> Path:
        run = self._run if (seed, gamma) == (0, 1) else self._run.with_name(f"search-{seed}-{gamma}")
        if not (run / "search").exists():
            for stage in ("ingest", "teach"):
                shutil.copytree(
                    self._run / stage, run / stage, copy_function=link_or_copy, dirs_exist_ok=True
                )
            shutil.copyfile(self._run / "run.json", run / "run.json")
            flags = {"stage": "search", "seed": seed, "search_gamma": gamma, "threads": self._threads}
            with child.start({"workdir": run} | flags) as process:
                if process.wait():
                    sys.exit(f"The search in {run} failed.")
        return run / "search"

    def _path(self, seed: int, gamma: int, whole: ModelSpec, drawn: bool = False) -> tuple[ModelSpec, Path]:
        search, most = self._searched(seed, gamma), whole.backbone_work
        paths = [x for x in read_json(search / "architecture.json")["paths"] if x["multiply_adds"] <= most]
        large = [x for x in paths if x["multiply_adds"] >= most / 2]
        rng = np.random.default_rng([seed, whole.size, len(self._fresh)])
        path = large[rng.integers(len(large))] if drawn else min(paths, key=lambda each: each["loss"])
        return ModelSpec.from_dict(
            path["genotype"] | {"trainable_from": 0, "cells": None}, self._backbones
        ), search

    def _accuracy(
        self,
        files: list[Path],
        seed: int,
        spec: ModelSpec,
        search: Path | None,
        longer: int = 1,
        **changes: Any,
    ) -> list[float]:
        """And the model's multiply-adds."""
        from components.training import distribute, feeds, loop, retraining
        from components.training.trainer import Trainer

        data, options = self._data, RetrainOptions.from_flags(read_json(self._run / "run.json")["options"])
        options = dataclasses.replace(options.suited_to(spec, data), **changes)
        options = dataclasses.replace(
            options, steps=longer * RetrainProblem.make(options, data, True).length.steps
        )
        problem, feed = (
            RetrainProblem.make(options, data, self._teacher),
            feeds.backbone_feed(options, data, spec.size, self._run.parent),
        )
        task = Trainer(spec, options, data, seed, distribute.local_strategy(), problem=problem, feed=feed)
        retraining.start(task, search)
        loop.train(task, str(spec))
        steps = Preprocessing.from_dict(data.at(spec.size).preprocessing)
        images = np.stack([steps.center(load_image(file, steps)) for file in files])
        answers = np.array(problem.classes)[task.inference.model().predict(images, verbose=0).argmax(1)]
        return [float(np.mean(answers == [file.parent.name for file in files])), spec.backbone_work]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("pairs", nargs="*")
    parser.add_argument("--into", type=Path, default=Path("runs/fields"))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--parts", nargs="+", choices=("search", "recipe"), default=["search", "recipe"])
    parser.add_argument("--threads", type=int)
    given = parser.parse_intermixed_args()
    runtime.start_tensorflow(RuntimeOptions(threads=given.threads))
    names = given.pairs or sorted(x.parent.name for x in given.folder.glob("*/source"))
    found: dict[str, np.ndarray] = {}
    for at, name in enumerate(names):
        pair, done = (
            Pair(given.folder / name, given.into / name, given.threads),
            Progress(given.into / name / "search.json"),
        )
        for seed in range(given.seeds):
            for arm, measure in (each for part in given.parts for each in getattr(pair, part)(seed)):
                if (key := f"{arm}, seed {seed}") not in done:
                    done[key] = measure()
                found.setdefault(arm, np.zeros((len(names), given.seeds, 2)))[at, seed] = done[key]
    rows = [("", *names, "mean", "of each seed", "million multiply-adds")]
    for arm, own in found.items():
        scores, seeds = 100 * own[..., 0], " ".join(f"{100 * x:.1f}" for x in own[..., 0].mean(0))
        rows.append(
            (
                arm,
                *(f"{x:.1f}" for x in (*scores.mean(1), scores.mean())),
                seeds,
                f"{own[..., 1].mean() / 1e6:.0f}",
            )
        )
    print(table(rows))


if __name__ == "__main__":
    main()
