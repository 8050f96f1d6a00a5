"""Quantizes an ONNX file to 8 bits."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from export.onnx_decision import PREFIX
from export.signature import INPUT

_WEIGHTED = ("Conv", "Gemm", "MatMul")
_BETWEEN = ("Relu", "Add", "Concat", "MaxPool", "AveragePool", "GlobalAveragePool", "Pad", "Slice")


class _Batches(quantization.CalibrationDataReader):
    def __init__(self, batches: Iterable[np.ndarray]) -> None:
        self._feeds = ({INPUT: images} for images in batches)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def is_transformer(source: str | Path) -> bool:
    """A transformer's few huge activations would leave fixed ranges no steps for the others."""
    return any(
        node.op_type == "LayerNormalization"
        for node in onnx.load_from_string(Path(source).read_bytes()).graph.node
    )


def write_int8(source: str | Path, path: str | Path, batches: Iterable[np.ndarray]) -> None:
    """Writes an INT8 copy of the ONNX file `source`, with ranges taken from `batches` of uint8 images.

    A transformer finds its ranges anew in each call, and `batches` is not read.
    """
    with tempfile.TemporaryDirectory() as folder:
        prepared, quantized = Path(folder, "prepared.onnx"), Path(folder, "int8.onnx")
        prepared.write_bytes(Path(source).read_bytes())
        quantization.quant_pre_process(prepared, prepared, skip_symbolic_shape=True)
        # 8-bit weights overflow the sums of x86 CPUs that lack VNNI.
        weights = {"per_channel": True, "reduce_range": True}
        graph = onnx.load(prepared).graph
        decision = [node.name for node in graph.node if PREFIX in node.name]
        if is_transformer(source):
            quantization.quantize_dynamic(
                prepared, quantized, op_types_to_quantize=["MatMul"], nodes_to_exclude=decision, **weights
            )
        else:
            quantization.quantize_static(
                prepared,
                quantized,
                _Batches(batches),
                activation_type=quantization.QuantType.QUInt8,
                op_types_to_quantize=["Conv", "MatMul", *_BETWEEN],  # OpenCV 5.1 fails on a quantized Gemm
                nodes_to_exclude=_normalization(graph) + decision,
                **weights,
            )
        Path(path).write_bytes(_without_unused_opsets(onnx.load(quantized)).SerializeToString())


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
