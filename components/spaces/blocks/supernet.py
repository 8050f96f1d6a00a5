"""A backbone in which each step takes another path: a size, and blocks to leave out. All exits learn."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from components.core.randomness import generator
from components.core.sizes import shape_of
from components.data.augment import Augmentation
from components.data.batches import Stream
from components.data.feed import Feed
from components.data.store import Subset
from components.training.losses import reversal_ramp
from components.training.network import FIRST_EXIT, Vectors
from components.training.objectives.dann import Dann
from components.training.objectives.objective import Objective, Tensors
from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem
from components.training.search_options import SearchOptions
from components.training.trainer import Trainer
from models.device import called
from models.layers.vocabulary import NORM_EPSILON
from models.spec import ModelSpec

_SKIPPING = (0, 0.2, 0.5)  # a block's chance to be left out; each path draws one of them
_SCORED_PATHS, _SCORED_AT_ONCE = 12, 64  # for each size; images
_REVERSAL = 0.3  # of --search_gamma
_HASTE = 10  # the discriminator starts from nothing, and the heads' learning rate is for fitted ones


class Discriminating(Dann):
    def __init__(self, options: SearchOptions) -> None:
        self._options = options

    def schedule(self, options: RetrainOptions, progress: float) -> dict[str, float]:
        strength = self._options.gamma * reversal_ramp(progress, self._options.gamma_schedule)
        return {"reversal": _REVERSAL / _HASTE * strength}

    def loss(
        self, layers: Any, outputs: Any, batch: Tensors, common: Tensors, options: RetrainOptions
    ) -> tuple[tf.Tensor, Tensors]:
        # At one length, or the features could fool the discriminator just by shrinking.
        features = tf.cast(outputs.features, tf.float32)
        features *= tf.math.rsqrt(tf.reduce_mean(features**2, 1, keepdims=True) + NORM_EPSILON)
        loss, metrics = super().loss(layers, replace(outputs, features=features), batch, common, options)
        return _HASTE * loss - (_HASTE - 1) * tf.stop_gradient(loss), metrics


class Supernet(Trainer):
    """`feeds` has one for each size. The arguments after `search` are a `Trainer`'s."""

    def __init__(self, feeds: Sequence[Augmentation], search: SearchOptions, **arguments: Any) -> None:
        self._feeds, self._search = feeds, search
        super().__init__(feed=feeds[len(feeds) // 2], **arguments)
        self._drops_paths = bool(self.network.edges)

    def _objectives_of(self, problem: RetrainProblem) -> list[Objective]:
        adversarial = bool(problem.source and problem.target and self._search.gamma)
        return [*super()._objectives_of(problem), *[Discriminating(self._search)] * adversarial]

    def _feed(self, step: int) -> Feed:
        return self._feeds[Stream(len(self._feeds), self._seed, "search/sizes").batch(step, 1)[0]]

    def _path(self, rng: np.random.Generator, step: int) -> np.ndarray:
        """One for the whole batch, whose statistics must be a single network's."""
        return np.tile(self.sample(rng), (self.options.batch_size, 1))

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        """Which of the optional blocks run."""
        return rng.random(self.network.edges) >= rng.choice(_SKIPPING)

    def answers(self, images: Subset) -> Iterator[tuple[ModelSpec, np.ndarray]]:
        """Sub-networks with their probabilities, each under its own statistics of these images."""
        network, weights = self.network, list(map(tf.identity, self.weights))
        backbone, count = network.spec.backbone, -(-len(images) // _SCORED_AT_ONCE)
        assert backbone, "a supernet is one"
        # Batches of one size, so that each image size is traced once.
        order = generator(self._seed, "search/scored").permutation(len(images))
        batches = np.resize(order, (count, -(-len(images) // count)))

        @called
        def exits(weights: Vectors, inputs: tf.Tensor, gates: tf.Tensor) -> tf.Tensor:
            _, outputs = network.run(weights, inputs, tf.unstack(gates))
            return tf.nn.softmax(tf.cast(tf.stack([*outputs.exits, outputs.logits]), tf.float32))

        for feed in self._feeds:
            rng, pixels = generator(self._seed, "search/paths", shape_of(feed.size)[0]), feed.served(images)
            drawn = [np.ones(network.edges, bool), *(self.sample(rng) for _ in range(2 * _SCORED_PATHS))]
            for path in list(dict.fromkeys(map(tuple, drawn)))[:_SCORED_PATHS]:
                gates = tf.constant(np.array(path, np.float32))
                found = np.concatenate([exits(weights, pixels[each], gates) for each in batches], 1)
                skipped = [name for name, runs in zip(network.blocks, path, strict=True) if not runs]
                for cut, own in enumerate(found[:, np.argsort(order)], FIRST_EXIT):
                    left_out = [name for name in skipped if backbone.optional_blocks[name] < cut]
                    yield ModelSpec(feed.size, backbone.without(left_out), cut), own
