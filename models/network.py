"""The final network: a genotype's cells in a `NetworkSpec`'s frame."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from models import cells
from models.genotype import Genotype
from models.keras_layers import KerasLayers
from models.pretrained.network import Stem
from models.spec import NetworkSpec
from models.weights import by_name, initial_vector


def build_network(
    genotype: Genotype, spec: NetworkSpec, *, drop_path: float = 0.0, seed: int = 0
) -> keras.Model:
    """An untrained model of stock Keras layers, from uint8 images to class probabilities.

    With `spec.auxiliary_width`, the outputs are [probabilities, the auxiliary head's probabilities].
    """
    layers = KerasLayers(drop_path)
    images, outputs = symbolic_network(layers, genotype, spec)
    layers.assign(
        by_name(layers.weights, tf.constant(initial_vector(layers.weights, np.random.default_rng(seed))))
    )
    model = classifier(images, outputs.logits)
    if outputs.auxiliary_logits is None:
        return model
    auxiliary = keras.layers.Softmax(name="auxiliary")(outputs.auxiliary_logits)
    return keras.Model(images, [model.output, auxiliary], name=model.name)


def symbolic_network(
    layers: KerasLayers, genotype: Genotype, spec: NetworkSpec
) -> tuple[keras.KerasTensor, cells.Outputs]:
    images = keras.Input(spec.input_shape, dtype="float32" if spec.features else "uint8", name="images")
    return images, cells.network(layers, images, spec, cells.genotype_nodes(genotype))


def on_stem(
    stem: Stem, genotype: Genotype, spec: NetworkSpec, values: Mapping[str, Any] | None = None
) -> keras.Model:
    """A frozen stem and the cells on it as one model, with the weights in `values` or else random ones."""
    images, layers = keras.Input((stem.size, stem.size, 3), dtype="uint8", name="images"), KerasLayers()
    maps = stem(images)
    spec = dataclasses.replace(spec, image_size=maps.shape[1], features=maps.shape[-1])
    logits = cells.network(layers, maps, spec, cells.genotype_nodes(genotype)).logits
    values = values or by_name(
        layers.weights, tf.constant(initial_vector(layers.weights, np.random.default_rng(0)))
    )
    layers.assign({name: value for name, value in values.items() if name in layers.variables})
    return classifier(images, logits)


def classifier(images: keras.KerasTensor, logits: keras.KerasTensor) -> keras.Model:
    """The part of a symbolic network that is shipped: whatever the logits do not need is left out."""
    return keras.Model(images, keras.layers.Softmax(name="probabilities")(logits), name="adaptnas")
