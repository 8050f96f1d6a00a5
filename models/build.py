"""Builds any model from its `ModelSpec`, in stock Keras layers."""

import dataclasses
import gc
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from models.backbones import Backbone
from models.backbones.backbone import Size, input_shape
from models.cells import stack
from models.cells.genotype import Genotype
from models.layers.stock import KerasLayers
from models.layers.vocabulary import Tensor
from models.layers.weights import by_name, initial_vector
from models.spec import Cells, ModelSpec, NetworkSpec, Prefix


@dataclasses.dataclass(frozen=True)
class Built:
    """A model, or its trainable rest.

    Attributes:
        model: up to the probabilities.
        tuned: the backbone's part of it, if it has one.
        frame: of the stem, cells and head above that.
        layers: names their weights.
    """

    model: keras.Model
    tuned: keras.Model | None
    frame: NetworkSpec
    layers: KerasLayers
    outputs: stack.Outputs

    def assign(self, values: Mapping[str, Any]) -> None:
        """Takes those weights that it has, by the names of `layers` and of `backbone_weights`."""
        for name, variable in (self.layers.variables | backbone_weights(self.model)).items():
            if name in values:
                variable.assign(np.reshape(values[name], variable.shape))

    def randomized(self, seed: int = 0) -> keras.Model:
        weights = self.layers.weights
        self.assign(by_name(weights, tf.constant(initial_vector(weights, np.random.default_rng(seed)))))
        return self.model


def build(
    spec: ModelSpec, frame: NetworkSpec, features: tuple[int, ...] | None = None, drop_path: float = 0.0
) -> Built:
    """The whole model from uint8 images or, given the shape of its prefix's `features`, the rest.

    `frame` gives what `spec` leaves open: the classes, the reductions, a learned stem and an auxiliary head.
    """
    shape = features or (input_shape(spec.size) if spec.backbone else frame.input_shape)
    x = inputs = keras.Input(shape, dtype="float32" if features else "uint8", name="images")
    tuned, start = None, spec.trainable_from if features else 0
    if spec.backbone and start < spec.cut:
        x = _parts(spec.backbone, x, start, spec.cut, "map" if spec.cells else "pooled", spec.size)
        tuned = keras.Model(inputs, x)
    frame, layers = frame.of(spec, tuple(x.shape[1:])), KerasLayers(drop_path)
    outputs = stack.network(layers, x, frame, stack.nodes_of(spec.cells))
    model = keras.Model(inputs, keras.layers.Softmax(name="probabilities")(outputs.logits), name="adaptnas")
    return Built(model, tuned, frame, layers, outputs)


def build_prefix(prefix: Prefix) -> keras.Model:
    """From uint8 images to the features, flattened by its last layer."""
    images = keras.Input(input_shape(prefix.size), dtype="uint8")
    x = _parts(prefix.backbone, images, 0, prefix.stop, prefix.ending, prefix.size)
    return keras.Model(images, keras.layers.Flatten()(x))


def build_network(
    genotype: Genotype, spec: NetworkSpec, *, drop_path: float = 0.0, seed: int = 0
) -> keras.Model:
    """An untrained model of stock Keras layers, from uint8 images to class probabilities.

    With `spec.auxiliary_width`, the outputs are [probabilities, the auxiliary head's probabilities].
    """
    scratch = ModelSpec(spec.input_shape[:2], cells=Cells(genotype, spec.cells, spec.channels))
    built = build(scratch, spec, drop_path=drop_path)
    model = built.randomized(seed)
    if built.outputs.auxiliary_logits is None:
        return model
    auxiliary = keras.layers.Softmax(name="auxiliary")(built.outputs.auxiliary_logits)
    return keras.Model(model.input, [model.output, auxiliary], name=model.name)


def release() -> None:
    """Frees the models that nothing refers to. Each is a web of cycles around a copy of its weights."""
    keras.utils.clear_session(free_memory=False)
    gc.collect()


def backbone_weights(model: keras.Model) -> dict[str, keras.Variable]:
    own = (layer for layer in model.layers if layer.name.startswith("backbone."))
    return {f"{layer.name}.{index}": each for layer in own for index, each in enumerate(layer.weights)}


def _parts(backbone: Backbone, x: Tensor, start: int, stop: int, ending: str | None, size: Size) -> Tensor:
    if not start:
        mean, deviation = backbone.pixel_statistics
        x = keras.layers.Rescaling((1 / 255 / deviation).tolist(), (-mean / deviation).tolist())(x)
    x = backbone.layers(x, start, stop, ending)
    return backbone.as_map(x, size) if ending == "map" else x
