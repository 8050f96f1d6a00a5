"""A linear probe on the model's frozen backbone, which is the one model that is cheap to fit again."""

import tempfile
from pathlib import Path

import numpy as np

from components.core.records import Choice, Trained
from components.core.sizes import size_of
from components.core.stage import Context
from components.data import splits
from components.data.store import Subset
from components.features.assets import Assets
from components.selection import judge
from components.training.options import RetrainOptions
from components.training.probe import Probe
from components.training.problem import RetrainProblem
from models.spec import ModelSpec

_FOLDS = 5


class StandIn:
    def __init__(self, context: Context, trained: Trained) -> None:
        assets, model = Assets.of(context), trained.model
        features = assets.features(
            ModelSpec.probe(assets.backbones[model["backbone"]], size_of(model["size"]), model["cut"])
        )
        assert features, "it has a backbone"
        tuned = Choice.read(context.inputs["tune"]).options
        self._options = RetrainOptions.from_flags({**context.settings.flags, **tuned})
        self._problem = RetrainProblem.make(self._options, assets.data, assets.teacher)
        self._features, self._data, self._scratch = features, assets.data, context.folder

    def whole(self) -> Probe:
        return Probe.fit(self._problem, self._features, self._options)

    def crossed(self, images: Subset) -> np.ndarray:
        """Each image's probabilities, by a probe that has not learned from it."""
        found = np.empty((len(images), len(self._problem.classes)))
        folds = splits.folds(images.labels, self._data.groups(images.domain)[images.rows], _FOLDS)
        for fold in (folds == each for each in np.unique(folds)):
            with tempfile.TemporaryDirectory(dir=self._scratch) as scratch:
                rest = judge.without(self._problem, images[fold], self._data, Path(scratch, "labels.npy"))
                found[fold] = Probe.fit(rest, self._features, self._options).probabilities(images[fold])
        return found
