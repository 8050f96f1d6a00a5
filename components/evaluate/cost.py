"""How large a Keras network is, and how much it computes."""

import math

import keras


def trainable_parameters(model: keras.Model) -> int:
    return sum(math.prod(weight.shape) for weight in model.trainable_weights)


def multiply_adds(model: keras.Model) -> int:
    """For one image, in convolutions and dense layers: each kernel weight works once per output position."""
    kinds = (
        keras.layers.Conv2D,
        keras.layers.DepthwiseConv2D,
        keras.layers.SeparableConv2D,
        keras.layers.Dense,
    )
    return sum(
        math.prod(weight.shape) * math.prod(layer.output.shape[1:-1])
        for layer in model.layers
        if isinstance(layer, kinds)
        for weight in layer.weights
        if len(weight.shape) > 1
    )
