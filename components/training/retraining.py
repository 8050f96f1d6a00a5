"""Readies the training of a model, for retraining and for trials alike."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from components.core.shared_options import SeedOptions
from components.core.stage import Context
from components.data.store import Subset
from components.features.features import Features
from components.features.feed import FeatureFeed
from components.features.shelf import Shelf
from components.features.views import MOST_VIEWS, Views
from components.training import distribute
from components.training.options import Length, PrecisionOptions, RetrainOptions
from components.training.probe import Probe
from components.training.problem import RetrainProblem
from components.training.trainer import Trainer
from models.spec import ModelSpec


def trainer_for(
    context: Context,
    shelf: Shelf,
    spec: ModelSpec,
    options: RetrainOptions,
    problem: RetrainProblem,
    most_views: int = MOST_VIEWS,
    distributed: bool = False,
) -> Trainer:
    """Only `distributed` takes a cluster."""
    seed, dtype = context.settings[SeedOptions].seed, context.settings[PrecisionOptions].dtype
    strategy = (distribute.strategy if distributed else distribute.local_strategy)(options.batch_size)
    if not (spec.cells or spec.tuned or options.guesses or context.settings[RetrainOptions].steps):
        # The probe is at its optimum, and steps would only lead away from it.
        problem = dataclasses.replace(problem, length=Length(0, 1))
    return Trainer(
        spec, options, shelf.data, seed, strategy, dtype, problem, shelf.features(spec), most_views
    )


def start(task: Trainer, shelf: Shelf, earlier: Mapping[str, np.ndarray] | None = None) -> None:
    """A linear head starts as the probe of the features below it. `earlier` are an update's first weights."""
    spec, feed, earlier = task.network.spec, task.network.feed, earlier or {}
    if isinstance(feed, FeatureFeed) and not spec.cells:
        earlier = {name: value for name, value in earlier.items() if name in task.network.pretrained}
        task.network.built.assign(earlier)
        tuned, count = task.network.built.tuned, 1 if spec.tuned else feed.view_count  # steps see the others
        pooled = _Tuned(feed.features, tuned) if earlier else shelf.features(spec.frozen)
        assert pooled, "it has a backbone"
        earlier |= Probe.fit(task.problem, pooled, task.options, feed.views, count).weights
    task.start_from(earlier)


@dataclasses.dataclass(frozen=True)
class _Tuned:
    """The pooled features of a backbone that has been fine-tuned."""

    frozen: Features
    rest: Any

    def take(self, batch: Subset, views: Views | None, numbers: np.ndarray) -> np.ndarray:
        return self.rest(self.frozen.take(batch, views, numbers).astype(np.float32)).numpy()
