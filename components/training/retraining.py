"""Readies the training of a model, for retraining and for trials alike."""

import dataclasses

from components.core.shared_options import SeedOptions
from components.core.stage import Context
from components.features.feed import FeatureFeed
from components.features.shelf import Shelf
from components.features.views import MOST_VIEWS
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
    guesses = problem.way.objective and not problem.way.needs_teacher
    if not (spec.cells or spec.tuned or guesses or context.settings[RetrainOptions].steps):
        # The probe is at its optimum, and steps would only lead away from it.
        problem = dataclasses.replace(problem, length=Length(0, 1))
    task = Trainer(
        spec, options, shelf.data, seed, strategy, dtype, problem, shelf.features(spec), most_views
    )
    if not (context.parent and spec.tuned):  # an update goes on with its own head
        start_head(task, shelf)
    return task


def start_head(task: Trainer, shelf: Shelf) -> None:
    """A linear head starts as the probe of the frozen backbone."""
    spec, feed = task.network.spec, task.network.feed
    if isinstance(feed, FeatureFeed) and not spec.cells and (pooled := shelf.features(spec.frozen)):
        count = 1 if spec.tuned else feed.view_count  # the steps will see the other views
        task.start_from(Probe.fit(task.problem, pooled, task.options.probe_decay, feed.views, count).weights)
