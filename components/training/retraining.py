"""Readies the training of any model: for the supernet, the trials, the retraining and the tuned teacher."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf
from safetensors.numpy import load_file

from components.core.randomness import generator
from components.core.shared_options import SeedOptions
from components.core.stage import Context
from components.data.feed import Feed
from components.data.store import Subset
from components.features.assets import Assets
from components.features.feed import FeatureFeed
from components.features.views import MOST_VIEWS, Views
from components.training import distribute, feeds
from components.training.options import Length, PrecisionOptions, RetrainOptions
from components.training.probe import Probe
from components.training.problem import RetrainProblem
from components.training.trainer import Trainer
from models.backbones import Backbone
from models.backbones.convolutional import Convolutional
from models.spec import ModelSpec
from models.unfolded import recentered

_MOST_IMAGES = {"source": 400, "target": 800}  # that pass a backbone for a head's start
_FEWEST_A_CLASS = 5
_AT_ONCE = 64  # images, whose statistics stand in for their domain's


def supernet_file(backbone: Backbone) -> str:
    return f"supernet_{backbone.key}.safetensors"


def trainer_for(
    context: Context,
    assets: Assets,
    spec: ModelSpec,
    options: RetrainOptions,
    problem: RetrainProblem,
    most_views: int = MOST_VIEWS,
    distributed: bool = False,
) -> Trainer:
    seed = context.settings[SeedOptions].seed
    dtype = context.settings[PrecisionOptions].dtype
    data = assets.data
    strategy = (distribute.strategy if distributed else distribute.local_strategy)(options.batch_size)
    if not (spec.cells or spec.tuned or options.guesses or context.settings[RetrainOptions].steps):
        # The probe is at its optimum, and steps would only lead away from it.
        problem = dataclasses.replace(problem, length=Length(0, 1))
    feed: Feed | None = None
    if features := assets.features(spec):
        feed = feeds.feature_feed(options, data, seed, features, most_views)
    elif spec.backbone:
        feed = feeds.backbone_feed(options, data, spec.size, context.scratch)
    return Trainer(spec, options, data, seed, strategy, dtype, problem, feed)


def start(task: Trainer, search: Path | None = None, judged: Subset | None = None) -> Probe | None:
    """Gives a backbone the weights of the `search`'s supernet, and each linear head those of a probe.

    Returns the last head's probe, which also knows the `judged` images. A model with cells has none.
    """
    network, problem, feed = task.network, task.problem, task.network.feed
    weights, probe = _backbone_weights(task, search), None
    if network.body and not network.spec.cells:
        problem = thinned(problem)
        pooled = _pooled(task, weights, problem, judged)
        for at in (*network.exits, -1):
            probe = Probe.fit(problem, pooled[at], task.options)
            weights |= {f"exit_{at}." * (at >= 0) + name: value for name, value in probe.weights.items()}
    elif isinstance(feed, FeatureFeed) and not network.spec.cells:
        probe = Probe.fit(problem, feed.features, task.options, feed.views, feed.view_count)
        weights = probe.weights
    task.restart(task.options, weights)
    return probe


def thinned(problem: RetrainProblem) -> RetrainProblem:
    def part(subset: Subset) -> Subset:
        most = (
            _MOST_IMAGES[subset.domain] if problem.source and problem.target else sum(_MOST_IMAGES.values())
        )
        return subset.evenly(max(most, _FEWEST_A_CLASS * len(problem.classes)))

    source, target = (each and part(each) for each in (problem.source, problem.target))
    return dataclasses.replace(problem, source=source, target=target, train=part(problem.train))


def _backbone_weights(task: Trainer, search: Path | None) -> dict[str, np.ndarray]:
    """A supernet has learned the teachers' labels, so a training that is to do without them starts afresh."""
    network, problem, backbone = task.network, task.problem, task.network.spec.backbone
    if not (network.body and isinstance(backbone, Convolutional)):
        return dict(network.pretrained)
    file = search and search / supernet_file(backbone)
    if file and file.exists() and problem.method.needs_teacher and not network.spec.trainable_from:
        tensors = load_file(file)
    else:
        images = problem.train[:_AT_ONCE]
        images = dataclasses.replace(
            images, images=task.data.at(network.spec.size).everything(images.domain).images
        )
        tensors = recentered(backbone, images.take(size=network.spec.size))
    return {name: tensors[name] for name in network.pretrained}


@dataclasses.dataclass
class _Pooled:
    """One map's means, by domain and row."""

    rows: dict[tuple[str, int], np.ndarray] = dataclasses.field(default_factory=dict)

    def take(self, batch: Subset, views: Views | None, numbers: np.ndarray) -> np.ndarray:
        return np.stack([self.rows[batch.domain, row] for row in batch.rows])


def _pooled(
    task: Trainer, weights: Mapping[str, np.ndarray], problem: RetrainProblem, judged: Subset | None
) -> list[_Pooled]:
    body, feed = task.network.body, task.network.feed
    assert body, "a frozen backbone has its own features"
    found = [_Pooled() for _ in (*body.widths, -1)]
    tensors = {x: tf.constant(y) for x, y in weights.items()}
    subsets = list(filter(None, (problem.source, problem.target, problem.train, judged)))
    for domain, like in {each.domain: each for each in subsets}.items():
        rows = np.unique(np.concatenate([each.rows for each in subsets if each.domain == domain]))
        for part in np.array_split(generator(0, "pooled").permutation(rows), -(-len(rows) // _AT_ONCE)):
            inputs = feed.read(dataclasses.replace(like, rows=part, labels=part))
            for own, x in zip(found, body(tensors, feed.plain(tf.constant(inputs)), {})[0], strict=True):
                means = tf.reduce_mean(tf.cast(x, tf.float32), (1, 2)).numpy()
                own.rows |= {(domain, row): each for row, each in zip(part, means, strict=True)}
    return found
