"""The network under training, in its two forms: tuned kernels for the steps, and stock layers to ship."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from components.data.feed import Feed
from models import cells
from models.fast_layers import FastLayers
from models.genotype import Genotype
from models.keras_layers import KerasLayers
from models.network import classifier, symbolic_network
from models.spec import NetworkSpec
from models.weights import by_name


def called(function: Callable[..., Any]) -> Callable[..., Any]:
    """Traced once and left as a call, however often a step uses it."""
    return tf.function(function, autograph=False, experimental_attributes={"_noinline": True})


class Network:
    """A genotype in its frame, and the feed that it reads. Its weights come in as one vector.

    Attributes:
        layers: names the weights and holds `model`'s copy of them. Objectives may add their own.
        clean_pass: from weights and what the feed read to the logits and batch norm's moments.
    """

    def __init__(self, genotype: Genotype, spec: NetworkSpec, feed: Feed, dtype: str = "float32") -> None:
        self.genotype, self.spec, self.feed, self.dtype = genotype, spec, feed, dtype
        self.edges = spec.cells * max(len(genotype.normal), len(genotype.reduce))
        self.layers = KerasLayers()
        inputs, self.outputs = symbolic_network(self.layers, genotype, spec)
        self.model = classifier(inputs, self.outputs.logits)
        self.clean_pass = called(self._clean_pass)

    def run(
        self, weights: tf.Tensor, inputs: tf.Tensor, path_scales: Sequence[tf.Tensor] | None = None
    ) -> tuple[FastLayers, cells.Outputs]:
        layers = FastLayers(by_name(self.layers.weights, weights), path_scales, self.dtype)
        return layers, cells.network(layers, inputs, self.spec, cells.genotype_nodes(self.genotype))

    def _clean_pass(self, weights: tf.Tensor, inputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        layers, outputs = self.run(weights, self.feed.plain(inputs))
        # One tensor: hundreds of small ones would slow every call.
        moments = [tf.concat(each, 0) for each in zip(*map(layers.moments.get, self.norms), strict=True)]
        return tf.cast(outputs.logits, tf.float32), tf.stack(moments)

    @property
    def norms(self) -> dict[str, int]:
        """The channels of each batch norm, in the order of `clean_pass`'s moments."""
        means = (item for item in self.layers.variables.items() if item[0].endswith(".mean"))
        return {name.removesuffix(".mean"): variable.shape[0] for name, variable in means}
