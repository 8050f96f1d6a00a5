"""How large a Keras network is, and how much it computes."""

import math
from collections.abc import Iterator
from typing import Any

import keras
from keras import layers

_WEIGHTED = (layers.Conv2D, layers.DepthwiseConv2D, layers.SeparableConv2D, layers.Dense)


def parameters(model: keras.Model) -> int:
    """Trained and frozen weights alike. Batch norm's statistics are measured, and do not count."""
    norms = [layer for layer in _leaves(model) if isinstance(layer, layers.BatchNormalization)]
    statistics = sum(2 * norm.moving_mean.shape[0] for norm in norms)
    return sum(math.prod(weight.shape) for weight in model.weights) - statistics


def multiply_adds(model: keras.Model) -> int:
    """For one image, in convolutions, dense layers and attention."""
    return sum(map(_multiply_adds, _leaves(model)))


def _multiply_adds(layer: Any) -> int:
    if isinstance(layer, layers.MultiHeadAttention):
        (_, queries, width), (_, keys, _) = (tensor.shape for tensor in layer.input[:2])
        return 2 * layer.num_heads * layer.key_dim * ((queries + keys) * width + queries * keys)
    if not isinstance(layer, _WEIGHTED):
        return 0
    # Each kernel weight works once for each position of the output.
    kernels = sum(math.prod(weight.shape) for weight in layer.weights if len(weight.shape) > 1)
    return kernels * math.prod(layer.output.shape[1:-1])


def _leaves(model: keras.Model) -> Iterator[Any]:
    for layer in model.layers:
        yield from _leaves(layer) if isinstance(layer, keras.Model) else [layer]
