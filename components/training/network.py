"""The network under training, in its two forms: tuned kernels for the steps, and stock layers to ship."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from components.data.feed import Feed
from components.features.feed import FeatureFeed
from models import cells
from models.build import backbone_weights, build
from models.fast_layers import FastLayers
from models.spec import ModelSpec, NetworkSpec
from models.weights import Weight, by_name

Vectors = Sequence[tf.Tensor]  # the new weights and, if a backbone is fine-tuned, its own


def called(function: Callable[..., Any]) -> Callable[..., Any]:
    """Traced once and left as a call, however often a step uses it."""
    return tf.function(function, autograph=False, experimental_attributes={"_noinline": True})


class Network:
    """What a model has above its frozen prefix, and the feed that it reads.

    Attributes:
        built: holds the stock layers' copy of the weights. Objectives may add their own to its `layers`.
        pretrained: the backbone's weights that are fine-tuned, by name, as they start.
        clean_pass: from weights and what the feed read to the logits and batch norm's moments.
    """

    def __init__(self, spec: ModelSpec, frame: NetworkSpec, feed: Feed, dtype: str = "float32") -> None:
        self.spec, self.feed, self.dtype = spec, feed, dtype
        self.edges = spec.cells.count * 2 * spec.cells.genotype.nodes if spec.cells else 0
        self.built = build(spec, frame, feed.features.shape if isinstance(feed, FeatureFeed) else None)
        self._tuned = backbone_weights(self.built.model)
        self.pretrained: dict[str, np.ndarray] = {name: each.numpy() for name, each in self._tuned.items()}
        self.clean_pass = called(self._clean_pass)

    @property
    def layouts(self) -> list[list[Weight]]:
        """What each of the `Vectors` holds."""
        tuned = [Weight(value.shape, name=name) for name, value in self.pretrained.items()]
        return [self.built.layers.weights, *[tuned] * bool(tuned)]

    def named(self, weights: Vectors) -> dict[str, tf.Tensor]:
        pairs = zip(self.layouts, weights, strict=True)
        return {name: part for layout, vector in pairs for name, part in by_name(layout, vector).items()}

    def run(
        self, weights: Vectors, inputs: tf.Tensor, path_scales: Sequence[tf.Tensor] | None = None
    ) -> tuple[FastLayers, cells.Outputs]:
        named = self.named(weights)
        if tuned := self.built.tuned:
            names = {id(variable): name for name, variable in self._tuned.items()}
            inputs, _ = tuned.stateless_call(
                [named[names[id(x)]] for x in tuned.trainable_variables], [], inputs
            )
        layers = FastLayers(named, path_scales, self.dtype)
        return layers, cells.network(layers, inputs, self.built.frame, cells.nodes_of(self.spec.cells))

    def _clean_pass(self, weights: Vectors, inputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        layers, outputs = self.run(weights, self.feed.plain(inputs))
        # One tensor: hundreds of small ones would slow every call.
        moments = [tf.concat(each, 0) for each in zip(*map(layers.moments.get, self.norms), strict=True)]
        return tf.cast(outputs.logits, tf.float32), tf.stack(moments)

    @property
    def norms(self) -> dict[str, int]:
        """The channels of each batch norm, in the order of `clean_pass`'s moments."""
        means = (item for item in self.built.layers.variables.items() if item[0].endswith(".mean"))
        return {name.removesuffix(".mean"): variable.shape[0] for name, variable in means}
