"""Writes and runs a LiteRT (TensorFlow Lite) file."""

import contextlib
import io
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema

from export.decision import Decision
from export.head import last_dense
from export.inference import decided
from export.saved_model import write_saved_model
from export.signature import INPUT


def write_tflite(model: keras.Model, path: str | Path, decision: Decision | None = None) -> None:
    """Writes `model` for one image at a time, in built-in ops. XNNPACK wants fixed shapes."""
    if any(map(_scales_tokens, model.layers)):
        model = _spelled_out(model)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        write_saved_model(model, folder, 1, decision)
        content = bytearray(tf.lite.TFLiteConverter.from_saved_model(folder).convert())
    # The converter sorts the outputs by name, and programs take the first for the probabilities.
    graph = schema.Model.GetRootAs(content).Subgraphs(0)
    outputs = graph.OutputsAsNumpy()  # a view of the content
    outputs[:] = sorted(outputs, key=lambda at: graph.Tensors(at).Type() != schema.TensorType.FLOAT32)
    Path(path).write_bytes(content)


def _spelled_out(model: keras.Model) -> keras.Model:
    """It shares every layer but the last dense one, whose input must be the copy's own features."""
    dense = last_dense(model)
    own = keras.layers.Dense.from_config(dense.get_config())
    copy = keras.models.clone_model(
        model, clone_function=lambda x: own if x is dense else x, call_function=_call
    )
    own.set_weights(dense.get_weights())
    return copy


def _scales_tokens(layer: keras.Layer) -> bool:
    return isinstance(layer, keras.layers.EinsumDense) and layer.equation == "btd,d->btd"


def _call(layer: keras.Layer, *inputs: Any, **options: Any) -> Any:
    """Spells out the one einsum that the converter takes for a matrix product."""
    if not _scales_tokens(layer):
        return layer(*inputs, **options)
    kernel, *bias = layer.get_weights()
    return keras.layers.Lambda(lambda x: layer.activation(x * kernel + sum(bias)))(*inputs)


def load(path: Path) -> tuple[Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], set[str]]:
    """How to run the file, and the ops in it."""
    interpreter = litert.Interpreter(model_content=path.read_bytes())
    ops, serve = interpreter._get_ops_details(), interpreter.get_signature_runner()

    def run(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = [serve(**{INPUT: image[None]}) for image in images]
        return decided({name: np.concatenate([each[name] for each in found]) for name in found[0]})

    return run, {op["op_name"].title() for op in ops}
