"""Stock Keras layers that start from given weights and are never trained."""

from typing import Any

import numpy as np

from models.layers import Tensor


def frozen(layer: Any, values: list[np.ndarray], *inputs: Tensor) -> Tensor:
    """Calls `layer`, and gives it `values` in the order of its weights."""
    layer.trainable = False
    output = layer(*inputs)
    for weight, value in zip(layer.weights, values, strict=True):
        weight.assign(np.reshape(value, weight.shape))
    return output
