"""Stock Keras layers that start from given weights and are never trained."""

from typing import Any

import numpy as np

from models.layers import Tensor


def frozen(layer: Any, values: list[np.ndarray], *inputs: Tensor) -> Tensor:
    """Calls `layer`, and gives it `values` in the order of its weights."""
    output = layer(*inputs)
    layer.trainable = False  # only now, when its own layers exist
    for weight, value in zip(layer.weights, values, strict=True):
        weight.assign(np.reshape(value, weight.shape))
    return output
