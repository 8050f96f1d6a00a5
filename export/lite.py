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

from export.serving import serving_function
from export.signature import INPUT, OUTPUT


def write_tflite(model: keras.Model, path: str | Path) -> None:
    """Writes `model` for one image at a time, in built-in ops. XNNPACK wants fixed shapes."""
    if any(isinstance(layer, keras.layers.MultiHeadAttention) for layer in model.layers):
        model = keras.models.clone_model(model, clone_function=lambda layer: layer, call_function=_call)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        tf.saved_model.save(tf.Module(), folder, signatures=serving_function(model, batch=1))
        Path(path).write_bytes(tf.lite.TFLiteConverter.from_saved_model(folder).convert())


def _call(layer: keras.Layer, *inputs: Any, **options: Any) -> Any:
    """Spells attention out in matrix products: the converter gets its einsum wrong for a single query."""
    plain = len(inputs) == 2 and all(each is None for each in options.values())
    if not (isinstance(layer, keras.layers.MultiHeadAttention) and plain and len(layer.weights) == 8):
        return layer(*inputs, **options)
    *projections, kernel, bias = layer.get_weights()

    def heads(x: tf.Tensor, kernel: np.ndarray, bias: np.ndarray) -> tf.Tensor:
        return tf.transpose(tf.tensordot(x, kernel, 1) + bias, (0, 2, 1, 3))

    def attend(pair: list[tf.Tensor]) -> tf.Tensor:
        q, k, v = map(heads, (*pair, pair[1]), projections[::2], projections[1::2])
        mixed = tf.nn.softmax(tf.matmul(q * layer.key_dim**-0.5, k, transpose_b=True)) @ v
        return tf.tensordot(tf.transpose(mixed, (0, 2, 1, 3)), kernel, 2) + bias

    return keras.layers.Lambda(attend, (*inputs[0].shape[1:-1], len(bias)))(list(inputs))


def load(path: Path) -> tuple[Callable[[np.ndarray], np.ndarray], set[str]]:
    """How to run the file, and the ops in it."""
    with warnings.catch_warnings(action="ignore"):  # it points to a package that we would need only for this
        interpreter = tf.lite.Interpreter(model_content=path.read_bytes())
    ops, serve = interpreter._get_ops_details(), interpreter.get_signature_runner()

    def run(images: np.ndarray) -> np.ndarray:
        return np.concatenate([serve(**{INPUT: image[None]})[OUTPUT] for image in images])

    return run, {op["op_name"].title() for op in ops}
