"""Writes and runs a LiteRT (TensorFlow Lite) file."""

import contextlib
import io
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

from export.signature import INPUT, OUTPUT


def write_tflite(saved_model: str | Path, path: str | Path) -> None:
    """Converts the folder that `write_saved_model` wrote. The file has only built-in ops."""
    with contextlib.redirect_stdout(io.StringIO()):
        Path(path).write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(saved_model)).convert())


def load(path: Path) -> tuple[Callable[[np.ndarray], np.ndarray], set[str]]:
    """How to run the file, and the ops in it. XNNPACK cannot resize a transformer, so images go one by one."""
    with warnings.catch_warnings(action="ignore"):  # it points to a package that we would need only for this
        interpreter = tf.lite.Interpreter(model_content=path.read_bytes())
    ops, serve = interpreter._get_ops_details(), interpreter.get_signature_runner()

    def run(images: np.ndarray) -> np.ndarray:
        return np.concatenate([serve(**{INPUT: image[None]})[OUTPUT] for image in images])

    return run, {op["op_name"].title() for op in ops}
