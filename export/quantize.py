"""Quantizes an ONNX file to 8 bits."""

import collections
import copy
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime import quantization

from export.decision import Decision
from export.inference import session_for
from export.onnx_decision import PREFIX, add_decision, features_of
from export.onnx_graph import Graph
from export.outliers import spread_outliers
from export.signature import INPUT, OUTPUT

_WEIGHTS = {"per_channel": True, "reduce_range": True}  # 8 bits overflow the sums of x86 CPUs without VNNI
_STEPS = 64  # of a weight's size, at that range
_WEIGHTED = ("Conv", "Gemm", "MatMul")
_BETWEEN = ("Relu", "Add", "Concat", "MaxPool", "AveragePool", "GlobalAveragePool", "Pad", "Slice")


class _Batches(quantization.CalibrationDataReader):
    def __init__(self, batches: Iterable[np.ndarray]) -> None:
        self._feeds = ({INPUT: images} for images in batches)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def is_transformer(source: str | Path) -> bool:
    return _has_tokens(onnx.load_from_string(Path(source).read_bytes()))


def write_int8(source: str | Path, path: str | Path, batches: Iterable[np.ndarray]) -> None:
    """Writes an INT8 copy of the ONNX file `source`, with ranges taken from `batches` of uint8 images.

    A transformer finds its ranges anew in each call, and `batches` is not read.
    """
    model = onnx.load_from_string(Path(source).read_bytes())
    with tempfile.TemporaryDirectory() as folder:
        quantized = Path(folder, "int8.onnx")
        if _has_tokens(model):
            _quantize_tokens(model, quantized)
        else:
            _quantize_maps(model, quantized, batches)
        Path(path).write_bytes(_without_unused_opsets(onnx.load(quantized)).SerializeToString())


def _has_tokens(model: onnx.ModelProto) -> bool:
    return any(node.op_type == "LayerNormalization" for node in model.graph.node)


def _quantize_tokens(model: onnx.ModelProto, path: Path) -> None:
    graph = model.graph
    readers = collections.Counter(name for node in graph.node for name in node.input)
    kernels = {each.name for each in graph.initializer if len(each.dims) == 2 and readers[each.name] == 1}
    products = [x for x in graph.node if x.op_type == "MatMul" and x.input[1] in kernels]
    names = [node.name for node in products if PREFIX not in node.name]
    spread_outliers(graph, names)
    # Pre-processing gains a transformer nothing, and the quantizer would log a plea for it.
    quantization.quant_utils.add_pre_process_metadata(model)
    quantization.quantize_dynamic(model, path, ["MatMul"], nodes_to_quantize=names, **_WEIGHTS)


def _quantize_maps(model: onnx.ModelProto, path: Path, batches: Iterable[np.ndarray]) -> None:
    batches = list(batches)
    _correct_biases(model, batches)
    _widen_first_layers(model.graph)
    onnx.save(model, path)
    quantization.quant_pre_process(path, path, skip_symbolic_shape=True)
    graph = onnx.load(path).graph
    quantization.quantize_static(
        path,
        path,
        _Batches(batches),
        activation_type=quantization.QuantType.QUInt8,
        op_types_to_quantize=["Conv", "MatMul", *_BETWEEN],  # OpenCV 5.1 fails on a quantized Gemm
        nodes_to_exclude=_normalization(graph) + [node.name for node in graph.node if PREFIX in node.name],
        extra_options={"CalibMovingAverage": True},  # a rare extreme would waste most steps
        **_WEIGHTS,
    )


def _correct_biases(model: onnx.ModelProto, batches: Sequence[np.ndarray]) -> None:
    """Rounded weights shift each channel's mean, and the next layers amplify that (Nagel et al., 2019)."""
    weights, probe = {each.name: each for each in model.graph.initializer}, copy.deepcopy(model)
    layers = [x for x in model.graph.node if x.op_type == "Conv" and len(weights.keys() & x.input) == 2]
    for at, layer in enumerate(layers):
        probe.graph.node.append(
            helper.make_node("ReduceMean", layer.input[:1], [f"mean_{at}"], axes=[0, 2, 3])
        )
        probe.graph.output.add(name=f"mean_{at}")
    session = session_for(probe.SerializeToString(), threads=1)
    means = zip(*(session.run(None, {INPUT: x})[len(model.graph.output) :] for x in batches), strict=True)
    for layer, own in zip(layers, means, strict=True):
        kernel, bias = (weights[name] for name in layer.input[1:])
        exact = numpy_helper.to_array(kernel)
        step = np.abs(exact).max((1, 2, 3), keepdims=True) / _STEPS + 1e-30
        errors = (exact - np.rint(exact / step) * step).sum((2, 3))
        groups = np.mean(own, 0).reshape(-1, 1, errors.shape[1])
        _replace(
            bias,
            numpy_helper.to_array(bias)
            + (errors.reshape(len(groups), -1, errors.shape[1]) * groups).sum(2).ravel(),
        )


def _widen_first_layers(graph: onnx.GraphProto) -> None:
    """In 8 bits onnxruntime puts the channels last, where loops over three take half of its time."""
    weights, names = {each.name: each for each in graph.initializer}, _normalization(graph)
    width = graph.input[0].type.tensor_type.shape.dim[2].dim_value
    for node in (each for each in graph.node if each.name in names and each.op_type in ("Mul", "Add")):
        if (constant := weights.get(node.input[1])) and constant.dims == [3, 1, 1]:
            _replace(constant, numpy_helper.to_array(constant).repeat(width, 2))


def _replace(tensor: onnx.TensorProto, values: np.ndarray) -> None:
    tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float32), tensor.name))


def set_head(path: Path, kernel: np.ndarray, bias: np.ndarray, decision: Decision) -> None:
    """Gives a file without a decision this one, and these weights in its last dense layer."""
    model = onnx.load_from_string(path.read_bytes())
    graph, head = model.graph, Graph({}, "head_")
    head.add("Softmax", head.add("Gemm", features := features_of(graph), kernel, bias), axis=1)
    head.nodes[-1].output[0], needed = OUTPUT, {features}
    for node in reversed(list(graph.node)):
        if needed.isdisjoint(node.output):
            graph.node.remove(node)
        else:
            needed.update(node.input)
    for each in [each for each in graph.initializer if each.name not in needed]:
        graph.initializer.remove(each)
    graph.node.extend(head.nodes)
    graph.initializer.extend(head.constants)
    add_decision(model, decision)
    path.write_bytes(model.SerializeToString())


def _without_unused_opsets(model: onnx.ModelProto) -> onnx.ModelProto:
    """The quantizer imports every domain that it knows, at versions that older runtimes refuse."""
    used = {"", *(node.domain for node in model.graph.node)}
    kept = [each for each in model.opset_import if each.domain in used]
    del model.opset_import[:]
    model.opset_import.extend(kept)
    return model


def _normalization(graph: onnx.GraphProto) -> list[str]:
    """The nodes before the first weights. They stay float: 8 bits would round a small variance to zero."""
    names, later = [], set[str]()
    for node in graph.node:
        if node.op_type in _WEIGHTED or later.intersection(node.input):
            later.update(node.output)
        else:
            names.append(node.name)
    return names
