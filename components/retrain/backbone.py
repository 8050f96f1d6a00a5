"""In an update, the target's labels may favor another backbone for a linear probe."""

import tempfile
from pathlib import Path

import numpy as np

from components.core import console
from components.core.files import read_json
from components.core.stage import Context
from components.features.shelf import Shelf
from components.selection.halving import Standing, winner
from components.selection.judge import Judge
from components.selection.select import SURE, TURNS
from components.training.options import RetrainOptions
from components.training.probe import Probe
from components.training.problem import RetrainProblem
from models.spec import ModelSpec


def reconsidered(context: Context, shelf: Shelf, spec: ModelSpec, options: RetrainOptions) -> ModelSpec:
    """Its rivals are the selection's probes on teachers, which fit the budget and need no new features."""
    teacher = shelf.teacher
    if not teacher or spec.cells or spec.tuned or not shelf.data.subset("target", "train").labeled:
        return spec
    brackets = read_json(context.inputs["tune"] / "summary.json").get("brackets", [])
    models = [
        x["model"] for bracket in brackets if bracket["name"] == "backbones" for x in bracket["candidates"]
    ]
    rivals = [ModelSpec.from_dict(each, shelf.backbones) for each in models if teacher.features_of(each)]
    if len(specs := list(dict.fromkeys([spec, *rivals]))) < 2:
        return spec
    with tempfile.TemporaryDirectory(dir=context.folder) as scratch:
        judge = Judge.make(
            RetrainProblem.make(options, shelf.data, teacher), shelf.data, Path(scratch), TURNS
        )
        answers = [
            np.concatenate(
                [Probe.fit(x.problem, features, options).probabilities(x.images) for x in judge.folds]
            )
            for features in filter(None, map(shelf.features, specs))
        ]
    standings = {at: Standing(1, marks) for at, marks in enumerate(judge.marks(answers))}
    if best := winner(standings, [0], SURE):
        console.say(f"retrain: the labels favor {specs[best]}")
    return specs[best]
