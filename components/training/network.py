"""The network under training, in its two forms: tuned kernels for the steps, and stock layers to ship."""

import dataclasses
from collections.abc import Mapping, Sequence

import keras
import numpy as np
import tensorflow as tf

from components.data.feed import Feed
from components.features.feed import FeatureFeed
from components.training.bodies import body_of
from models.build import build
from models.cells import stack
from models.device import called
from models.layers.fast import FastLayers
from models.layers.vocabulary import Layers, Tensor
from models.layers.weights import Weight, by_name
from models.spec import ModelSpec, NetworkSpec

FIRST_EXIT = 2  # stages; one alone has too few channels for a head

Vectors = Sequence[tf.Tensor]  # the new weights and, if a backbone is fine-tuned, its own


class Network:
    """What a model has above its frozen prefix, and the feed that it reads.

    Attributes:
        built: holds the stock layers' copy of the weights. Objectives may add their own to its `layers`.
        body: the backbone's part that is fine-tuned.
        edges: how many operations or blocks a path can leave out.
        clean_pass: from weights and what the feed read to the logits and batch norm's moments.
    """

    def __init__(self, spec: ModelSpec, frame: NetworkSpec, feed: Feed, dtype: str = "float32") -> None:
        self.spec, self.feed, self.dtype = spec, feed, dtype
        self.built = built = build(
            spec, frame, feed.features.shape if isinstance(feed, FeatureFeed) else None
        )
        self.body = built.tuned and body_of(spec, built.tuned, dtype)
        self.pretrained = self.body.weights if self.body else {}
        blocks = spec.backbone.optional_blocks if spec.backbone and not spec.cells else {}
        self.blocks = [name for name, stage in blocks.items() if spec.trainable_from <= stage < spec.cut]
        self.edges = spec.cells.count * 2 * spec.cells.genotype.nodes if spec.cells else len(self.blocks)
        # A backbone's auxiliary heads are linear ones, on its earlier stages.
        widths = self.body.widths if self.body and frame.auxiliary_width and not spec.cells else []
        self.exits = {at: x for at, x in enumerate(widths) if spec.trainable_from + at + 1 >= FIRST_EXIT}
        for at, width in self.exits.items():
            self._exit(built.layers, at, keras.Input((1, 1, width)))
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
    ) -> tuple[FastLayers, stack.Outputs]:
        named, maps = self.named(weights), [inputs]
        layers = FastLayers(named, path_scales, self.dtype)
        if self.body:
            maps, layers.moments = self.body(named, inputs, dict(zip(self.blocks, path_scales or ())))  # noqa: B905
        outputs = stack.network(layers, maps[-1], self.built.frame, stack.nodes_of(self.spec.cells))
        exits = [self._exit(layers, at, maps[at]) for at in self.exits]
        return layers, dataclasses.replace(outputs, exits=exits)

    def _exit(self, layers: Layers, at: int, x: Tensor) -> Tensor:
        with layers.scope(f"exit_{at}"):
            return stack.network(layers, x, self.built.frame, stack.nodes_of(None)).logits

    def _clean_pass(self, weights: Vectors, inputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        layers, outputs = self.run(weights, self.feed.plain(inputs))
        # One tensor: hundreds of small ones would slow every call.
        moments = [tf.concat(each, 0) for each in zip(*map(layers.moments.get, self.norms), strict=True)]
        return tf.cast(outputs.logits, tf.float32), tf.stack(moments)

    @property
    def norms(self) -> dict[str, int]:
        """The channels of each batch norm, in the order of `clean_pass`'s moments."""
        means = (item for item in self.built.layers.variables.items() if item[0].endswith(".running_mean"))
        own = {name.removesuffix(".running_mean"): variable.shape[0] for name, variable in means}
        return own | (self.body.norms if self.body else {})

    def assign(self, values: Mapping[str, np.ndarray]) -> None:
        """Gives the stock layers trained weights and statistics."""
        self.built.assign({**values, **(self.body.for_keras(values) if self.body else {})})
