"""Writes an ONNX file."""

import os
from collections.abc import Mapping
from pathlib import Path

import keras
import onnx

from export.decision import Decision
from export.onnx_decision import add_decision
from export.onnx_graph import Untranslatable
from export.onnx_layers import translate
from export.serving import serving_function
from export.signature import OPSET


def write_onnx(
    model: keras.Model,
    path: str | Path,
    metadata: Mapping[str, str] | None = None,
    decision: Decision | None = None,
) -> str:
    """Writes `model` for batches of any size, with `metadata` stored in the file, and any `decision`.

    Returns the converter that ran: `direct` for this project's layers, else `tf2onnx`.
    """
    try:
        converter, proto = "direct", translate(model)
    except Untranslatable:
        converter, proto = "tf2onnx", convert_with_tf2onnx(model)
    if decision:
        add_decision(proto, decision)
    for value in (*proto.graph.input, *proto.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    onnx.helper.set_model_props(proto, dict(metadata or {}))
    Path(path).write_bytes(proto.SerializeToString())
    return converter


def convert_with_tf2onnx(model: keras.Model) -> onnx.ModelProto:
    """The general way, for any layer that TensorFlow can trace."""
    import tf2onnx.convert

    os.environ.setdefault("TF2ONNX_CATCH_ERRORS", "FALSE")  # or it copies the graph before every pass
    serve = serving_function(model)
    return tf2onnx.convert.from_function(serve, serve.input_signature, opset=OPSET)[0]
