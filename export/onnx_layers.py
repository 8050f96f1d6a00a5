"""Translates the stock layers of a network one by one, in a twentieth of tf2onnx's time, and exact GELU too.

tf2onnx traces the model and then removes two transposes around every convolution, in time that grows with
the square of the depth. Here maps are channels-first from the start, and nothing is traced.
"""

import collections
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import onnx
from keras import layers
from onnx import TensorProto, helper

from export import onnx_tokens
from export.onnx_graph import Graph, require
from export.serving import image_shape
from export.signature import INPUT, IR_VERSION, OPSET, OUTPUT

_CONVOLUTIONS = (layers.Conv2D, layers.SeparableConv2D)


def translate(model: keras.Model) -> onnx.ModelProto:
    """The model as ONNX, with batch norm folded into the convolutions before it."""
    shape = image_shape(model)
    body = [layer for layer in model.layers if type(layer) is not layers.InputLayer]
    translations = [_translation(layer) for layer in body]
    require(all(map(_is_plain, body)))
    graph = Graph(_fold_batch_norm(body))
    pixels = graph.add("Cast", INPUT, to=TensorProto.FLOAT)
    names = {id(model.inputs[0]): graph.add("Transpose", pixels, perm=[0, 3, 1, 2])}
    for layer, translation in zip(body, translations, strict=True):
        # A tensor that no layer's first call made comes from a bare op or from a layer used twice.
        require(all(id(tensor) in names for tensor in _inputs(layer)))
        names[id(layer.output)] = translation(graph, layer, *(names[id(tensor)] for tensor in _inputs(layer)))
    require(id(model.outputs[0]) in names)
    proto = helper.make_graph(
        [*graph.nodes, helper.make_node("Identity", [names[id(model.outputs[0])]], [OUTPUT])],
        model.name,
        [helper.make_tensor_value_info(INPUT, TensorProto.UINT8, [None, *shape])],
        [helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, model.outputs[0].shape)],
        graph.constants,
    )
    return helper.make_model(proto, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)


def _inputs(layer: Any) -> list[Any]:
    return keras.tree.flatten(layer.input)


def _is_plain(layer: Any) -> bool:
    linear = getattr(layer, "activation", keras.activations.linear) is keras.activations.linear
    ranks = {len(tensor.shape) for tensor in _inputs(layer)}
    form = layer.dtype_policy.name, getattr(layer, "data_format", "channels_last"), len(ranks)
    return form == ("float32", "channels_last", 1) and (linear or type(layer) is layers.Activation)


def _translation(layer: Any) -> Callable[..., str]:
    ranks = {len(tensor.shape) for tensor in keras.tree.flatten([layer.input, layer.output])}
    elementwise = {kind: _LAYERS[kind] for kind in (layers.Add, layers.Multiply, layers.Rescaling)}
    table = onnx_tokens.LAYERS | elementwise if 3 in ranks else _LAYERS
    require(type(layer) in table and ranks <= {2, 3, 4} and isinstance(layer.output, keras.KerasTensor))
    return table[type(layer)]


def _on_channels(layer: Any) -> bool:
    return layer.axis in (-1, len(layer.output.shape) - 1)


def _affine(norm: Any) -> np.ndarray:
    """The scale and the shift that a batch norm applies at inference, [2, channels]."""
    scale = (norm.gamma.numpy() if norm.scale else 1) / np.sqrt(norm.moving_variance.numpy() + norm.epsilon)
    return np.stack([scale, (norm.beta.numpy() if norm.center else 0) - norm.moving_mean.numpy() * scale])


def _fold_batch_norm(body: list[Any]) -> dict[Any, Any]:
    """Maps each convolution that absorbs a batch norm to its part of `_affine`, and that norm to None."""
    readers = collections.Counter(id(tensor) for layer in body for tensor in _inputs(layer))
    makers = {id(layer.output): layer for layer in body if readers[id(layer.output)] == 1}
    folded: dict[Any, Any] = {}
    for norm in (layer for layer in body if type(layer) is layers.BatchNormalization):
        parts: list[Any] = [makers.get(id(norm.input))]
        if type(parts[0]) is layers.Concatenate:  # as in a factorized reduction
            parts = [makers.get(id(tensor)) for tensor in _inputs(parts[0])]
        if all(type(part) in _CONVOLUTIONS for part in parts):
            *cuts, channels = np.cumsum([part.filters for part in parts])
            if channels == norm.input.shape[-1]:
                folded |= dict(zip(parts, np.split(_affine(norm), cuts, axis=1), strict=True)) | {norm: None}
    return folded


def _window(layer: Any, size: tuple[int, int], dilation: tuple[int, int] = (1, 1)) -> dict[str, Any]:
    """A sliding window's attributes. As in TensorFlow, "same" puts an odd pixel of padding at the end."""
    reach = (np.array(layer.output.shape[1:3]) - 1) * layer.strides + (np.array(size) - 1) * dilation + 1
    total = np.maximum(reach - layer.input.shape[1:3], 0)
    pads = np.concatenate([total // 2, total - total // 2]).tolist()
    return {"kernel_shape": size, "strides": layer.strides, "pads": pads}


def _convolution(graph: Graph, layer: Any, x: str) -> str:
    window = _window(layer, layer.kernel_size, layer.dilation_rate) | {"dilations": layer.dilation_rate}
    if type(layer) is layers.DepthwiseConv2D:
        kernel = layer.kernel.numpy().reshape(*layer.kernel_size, 1, -1)
        window |= {"group": layer.input.shape[-1]}
    elif type(layer) is layers.SeparableConv2D:
        depthwise = layer.depthwise_kernel.numpy().reshape(*layer.kernel_size, 1, -1)
        x = graph.add("Conv", x, depthwise.transpose(3, 2, 0, 1), group=layer.input.shape[-1], **window)
        kernel, window = layer.pointwise_kernel.numpy(), {"kernel_shape": (1, 1)}
    else:
        kernel, window = layer.kernel.numpy(), window | {"group": layer.groups}
    scale, shift = graph.folded.get(layer, (1, 0))
    bias = layer.bias.numpy() if layer.use_bias else np.zeros(kernel.shape[-1])
    return graph.add("Conv", x, (kernel * scale).transpose(3, 2, 0, 1), bias * scale + shift, **window)


def _batch_norm(graph: Graph, layer: Any, x: str) -> str:
    require(_on_channels(layer))
    if layer in graph.folded:
        return x
    return _scale_and_shift(graph, layer, x, *_affine(layer))


def _scale_and_shift(graph: Graph, layer: Any, x: str, scale: Any, shift: Any) -> str:
    require(np.ndim(scale) <= 1 and np.ndim(shift) <= 1)
    shape = (-1, 1, 1) if len(layer.output.shape) == 4 else (-1,)
    x = graph.add("Mul", x, np.reshape(scale, shape).astype(float)) if np.any(np.not_equal(scale, 1)) else x
    return graph.add("Add", x, np.reshape(shift, shape).astype(float)) if np.any(shift) else x


def _standardize(graph: Graph, layer: Any, x: str) -> str:
    axes = sorted(int(axis) % 4 for axis in np.ravel(layer.axis))
    require(axes in ([1, 2], [1, 2, 3]) and not layer.weights and not layer.rms_scaling)
    axes = [2, 3] if axes == [1, 2] else axes  # the graph is channels-first
    # The second pass removes the first mean's rounding error, which a flat image would blow up.
    for _ in range(2):
        x = graph.add("Sub", x, graph.add("ReduceMean", x, axes=axes))
    variance = graph.add("ReduceMean", graph.add("Mul", x, x), axes=axes)
    return graph.add("Div", x, graph.add("Sqrt", graph.add("Add", variance, float(layer.epsilon))))


def _relu(graph: Graph, layer: Any, x: str) -> str:
    require(layer.max_value is None and not layer.negative_slope and not layer.threshold)
    return graph.add("Relu", x)


def _activation(graph: Graph, layer: Any, x: str) -> str:
    known = keras.activations
    if layer.activation is known.relu:
        return graph.add("Relu", x)
    require(layer.activation in (known.sigmoid, known.silu, known.hard_sigmoid, known.hard_silu))
    hard = layer.activation in (known.hard_sigmoid, known.hard_silu)
    gate = graph.add("HardSigmoid", x, alpha=1 / 6) if hard else graph.add("Sigmoid", x)
    return graph.add("Mul", x, gate) if layer.activation in (known.silu, known.hard_silu) else gate


def _pad(graph: Graph, layer: Any, x: str) -> str:
    (top, bottom), (left, right) = layer.padding
    return graph.add("Pad", x, [0, 0, top, left, 0, 0, bottom, right])


def _crop(graph: Graph, layer: Any, x: str) -> str:
    start = np.array(layer.cropping)[:, 0]
    return graph.add("Slice", x, start, start + layer.output.shape[1:3], [2, 3])


def _merge(graph: Graph, layer: Any, total: str, *others: str) -> str:
    for other in others:
        total = graph.add("Add" if type(layer) is layers.Add else "Mul", total, other)
    return total


def _concatenate(graph: Graph, layer: Any, *parts: str) -> str:
    require(_on_channels(layer))
    return graph.add("Concat", *parts, axis=1)


def _global_average(graph: Graph, layer: Any, x: str) -> str:
    x = graph.add("GlobalAveragePool", x)
    return x if layer.keepdims else graph.add("Flatten", x)


def _flatten(graph: Graph, layer: Any, x: str) -> str:
    require(len(layer.input.shape) == 4)
    return graph.add("Flatten", graph.add("Transpose", x, perm=[0, 2, 3, 1]))


def _dense(graph: Graph, layer: Any, x: str) -> str:
    require(len(layer.output.shape) == 2)
    return graph.add("Gemm", x, layer.kernel.numpy(), *([layer.bias.numpy()] if layer.use_bias else []))


def _softmax(graph: Graph, layer: Any, x: str) -> str:
    require(_on_channels(layer))
    return graph.add("Softmax", x, axis=1)


_LAYERS: dict[type, Callable[..., str]] = {
    layers.Rescaling: lambda graph, layer, x: _scale_and_shift(graph, layer, x, layer.scale, layer.offset),
    layers.LayerNormalization: _standardize,
    layers.Conv2D: _convolution,
    layers.SeparableConv2D: _convolution,
    layers.DepthwiseConv2D: _convolution,
    layers.BatchNormalization: _batch_norm,
    layers.ReLU: _relu,
    layers.Activation: _activation,
    layers.ZeroPadding2D: _pad,
    layers.Cropping2D: _crop,
    layers.MaxPooling2D: lambda graph, layer, x: graph.add("MaxPool", x, **_window(layer, layer.pool_size)),
    layers.AveragePooling2D: lambda graph, layer, x: graph.add(
        "AveragePool", x, count_include_pad=0, **_window(layer, layer.pool_size)
    ),
    layers.Add: _merge,
    layers.Multiply: _merge,
    layers.Concatenate: _concatenate,
    layers.GlobalAveragePooling2D: _global_average,
    layers.Flatten: _flatten,
    layers.Dense: _dense,
    layers.Softmax: _softmax,
}
