"""Readies the training of a model, for retraining and for trials alike."""

from components.core.shared_options import SeedOptions
from components.core.stage import Context
from components.features.shelf import Shelf
from components.features.views import MOST_VIEWS
from components.training import distribute
from components.training.options import PrecisionOptions, RetrainOptions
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
    """A linear head starts as the probe of the frozen backbone. Only `distributed` takes a cluster."""
    seed, dtype = context.settings[SeedOptions].seed, context.settings[PrecisionOptions].dtype
    strategy = (distribute.strategy if distributed else distribute.local_strategy)(options.batch_size)
    features = shelf.features(spec)
    task = Trainer(spec, options, shelf.data, seed, strategy, dtype, problem, features, most_views)
    pooled = shelf.features(spec.frozen) if spec.tuned else features
    if pooled and not spec.cells and not (context.parent and spec.tuned):  # which goes on with its own head
        task.start_from(Probe.fit(problem, pooled).weights)
    return task
