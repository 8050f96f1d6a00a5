"""Quantizes an ONNX file to 8 bits."""

import collections
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from export.onnx_decision import PREFIX
from export.outliers import spread_outliers
from export.signature import INPUT

_WEIGHTS = {"per_channel": True, "reduce_range": True}  # 8 bits overflow the sums of x86 CPUs without VNNI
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
        **_WEIGHTS,
    )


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
