"""Writes and runs a LiteRT (TensorFlow Lite) file."""

import contextlib
import io
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from export.saved_model import write_saved_model
from export.signature import INPUT, OUTPUT


def write_tflite(model: keras.Model, path: str | Path) -> None:
    """Writes `model` for one image at a time, in built-in ops. XNNPACK wants fixed shapes."""
    if any(map(_scales_tokens, model.layers)):
        model = keras.models.clone_model(model, clone_function=lambda layer: layer, call_function=_call)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        write_saved_model(model, folder, batch=1)
        Path(path).write_bytes(tf.lite.TFLiteConverter.from_saved_model(folder).convert())


def _scales_tokens(layer: keras.Layer) -> bool:
    return isinstance(layer, keras.layers.EinsumDense) and layer.equation == "btd,d->btd"


def _call(layer: keras.Layer, *inputs: Any, **options: Any) -> Any:
    """Spells out the one einsum that the converter takes for a matrix product."""
    if not _scales_tokens(layer):
        return layer(*inputs, **options)
    kernel, *bias = layer.get_weights()
    return keras.layers.Lambda(lambda x: layer.activation(x * kernel + sum(bias)))(*inputs)


def load(path: Path) -> tuple[Callable[[np.ndarray], np.ndarray], set[str]]:
    """How to run the file, and the ops in it."""
    with warnings.catch_warnings(action="ignore"):  # it points to a package that we would need only for this
        interpreter = tf.lite.Interpreter(model_content=path.read_bytes())
    ops, serve = interpreter._get_ops_details(), interpreter.get_signature_runner()

    def run(images: np.ndarray) -> np.ndarray:
        return np.concatenate([serve(**{INPUT: image[None]})[OUTPUT] for image in images])

    return run, {op["op_name"].title() for op in ops}
