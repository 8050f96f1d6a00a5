"""Cross-validation of a linear probe, which is the one model that is cheap to fit again."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from components.core.files import read_json
from components.core.stage import Context
from components.data import splits
from components.data.store import Subset
from components.features.shelf import Shelf
from components.selection import judge
from components.training.options import RetrainOptions
from components.training.probe import Probe
from components.training.problem import RetrainProblem
from models.spec import ModelSpec

_FOLDS = 5


def probabilities(context: Context, trained: Mapping[str, Any], images: Subset) -> np.ndarray:
    """By a probe on the model's frozen backbone that has not learned from the image."""
    shelf = Shelf.of(context)
    spec = ModelSpec.from_dict(trained["model"], shelf.backbones)
    assert spec.backbone, "a model from scratch has no probe"
    features = shelf.features(ModelSpec.probe(shelf.backbones[spec.backbone.key], spec.size, spec.cut))
    assert features, "it has a backbone"
    tuned = read_json(context.inputs["tune"] / "choice.json")["options"]
    options = RetrainOptions.from_flags(context.provenance["options"] | tuned)
    problem = RetrainProblem.make(options, shelf.data, shelf.teacher)
    found = np.empty((len(images), len(problem.classes)))
    folds = splits.folds(images.labels, shelf.data.groups(images.domain)[images.rows], _FOLDS)
    for fold in (folds == each for each in np.unique(folds)):
        with tempfile.TemporaryDirectory(dir=context.folder) as scratch:
            rest = judge.without(problem, images[fold], shelf.data, Path(scratch, "labels.npy"))
            found[fold] = Probe.fit(rest, features, options).probabilities(images[fold])
    return found
