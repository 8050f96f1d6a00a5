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
from tensorflow.lite.tools import flatbuffer_utils

from export.decision import Decision
from export.inference import decided
from export.saved_model import write_saved_model
from export.signature import INPUT, OUTPUT


def write_tflite(model: keras.Model, path: str | Path, decision: Decision | None = None) -> None:
    """Writes `model` for one image at a time, in built-in ops. XNNPACK wants fixed shapes."""
    if any(map(_scales_tokens, model.layers)):
        model = keras.models.clone_model(model, clone_function=lambda layer: layer, call_function=_call)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        write_saved_model(model, folder, 1, decision)
        file = flatbuffer_utils.read_model_from_bytearray(
            tf.lite.TFLiteConverter.from_saved_model(folder).convert()
        )
    # The converter sorts the outputs by name, and programs take the first for the probabilities.
    outputs = file.signatureDefs[0].outputs
    outputs.sort(key=lambda each: each.name != OUTPUT.encode())
    file.subgraphs[0].outputs = [each.tensorIndex for each in outputs]
    Path(path).write_bytes(flatbuffer_utils.convert_object_to_bytearray(file))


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
    from ai_edge_litert.interpreter import Interpreter  # slow to import

    interpreter = Interpreter(model_content=path.read_bytes())
    ops, serve = interpreter._get_ops_details(), interpreter.get_signature_runner()

    def run(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = [serve(**{INPUT: image[None]}) for image in images]
        return decided({name: np.concatenate([each[name] for each in found]) for name in found[0]})

    return run, {op["op_name"].title() for op in ops}
