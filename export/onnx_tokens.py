"""The ONNX of the stock layers that make a transformer, on tokens of shape [batch, tokens, channels]."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import layers

from export.onnx_graph import Graph, require


def _reshape(graph: Graph, layer: Any, x: str) -> str:
    if len(layer.input.shape) == 4:
        x = graph.add("Transpose", x, perm=[0, 2, 3, 1])
    x = graph.add("Reshape", x, [0, *layer.output.shape[1:]])
    return graph.add("Transpose", x, perm=[0, 3, 1, 2]) if len(layer.output.shape) == 4 else x


def _crop(graph: Graph, layer: Any, x: str) -> str:
    start = layer.cropping[0]
    return graph.add("Slice", x, [start], [start + layer.output.shape[1]], [1])


def _offsets(graph: Graph, layer: Any, x: str) -> str:
    require((layer.equation, layer.bias_axes) == ("btd,d->btd", "td"))
    return graph.add("Add", graph.add("Mul", x, layer.kernel.numpy()), layer.bias.numpy())


def _norm(graph: Graph, layer: Any, x: str) -> str:
    require(np.ravel(layer.axis).tolist() in ([-1], [2]) and len(layer.weights) == 2)
    return graph.add("LayerNormalization", x, layer.gamma.numpy(), layer.beta.numpy(), epsilon=layer.epsilon)


def _linear(graph: Graph, x: str, kernel: np.ndarray, bias: np.ndarray) -> str:
    return graph.add("Add", graph.add("MatMul", x, kernel.reshape(-1, bias.size)), bias.ravel())


def _dense(graph: Graph, layer: Any, x: str) -> str:
    require(layer.use_bias)
    return _linear(graph, x, layer.kernel.numpy(), layer.bias.numpy())


def _activation(graph: Graph, layer: Any, x: str) -> str:
    if layer.activation is keras.activations.tanh:
        return graph.add("Tanh", x)
    require(layer.activation is keras.activations.gelu)
    # In the order that onnxruntime fuses into one kernel.
    gate = graph.add("Add", graph.add("Erf", graph.add("Div", x, math.sqrt(2))), 1.0)
    return graph.add("Mul", graph.add("Mul", x, gate), 0.5)


def _attention(graph: Graph, layer: Any, queries: str, *others: str) -> str:
    call = layer._inbound_nodes[0].arguments  # Keras has no public way to see that a call is causal
    weights = [weight.numpy() for weight in layer.weights]
    require(len(call.args) == 2 and not any(call.kwargs.values()) and len(others) == 1)
    require([each.ndim for each in weights] == [3, 2, 3, 2, 3, 2, 3, 1])
    require(not layer.get_config().get("sliding_window"))

    def heads(x: str, kernel: np.ndarray, bias: np.ndarray, order: list[int]) -> str:
        x = graph.add("Reshape", _linear(graph, x, kernel, bias), [0, 0, *bias.shape])
        return graph.add("Transpose", x, perm=order)

    scale = 1 / math.sqrt(layer.key_dim)
    scores = graph.add(
        "MatMul",
        heads(queries, weights[0] * scale, weights[1] * scale, [0, 2, 1, 3]),
        heads(others[0], weights[2], weights[3], [0, 2, 3, 1]),
    )
    values = heads(others[0], weights[4], weights[5], [0, 2, 1, 3])
    mixed = graph.add("MatMul", graph.add("Softmax", scores, axis=-1), values)
    joined = graph.add("Reshape", graph.add("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, weights[5].size])
    return _linear(graph, joined, weights[6], weights[7])


LAYERS: dict[type, Callable[..., str]] = {
    layers.Reshape: _reshape,
    layers.ZeroPadding1D: lambda graph, layer, x: graph.add(
        "Pad", x, [0, layer.padding[0], 0, 0, layer.padding[1], 0]
    ),
    layers.Cropping1D: _crop,
    layers.EinsumDense: _offsets,
    layers.LayerNormalization: _norm,
    layers.Dense: _dense,
    layers.Activation: _activation,
    layers.MultiHeadAttention: _attention,
}
