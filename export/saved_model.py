"""Writes and reads a SavedModel."""

import contextlib
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from export.decision import Decision
from export.serving import serving_function


def write_saved_model(
    model: keras.Model, path: str | Path, batch: int | None = None, decision: Decision | None = None
) -> None:
    """Writes `model` with one signature, `serving_default`. Loading it needs only TensorFlow."""
    serve, root = serving_function(model, batch, decision).get_concrete_function(), tf.Module()
    root.weights = list(serve.variables)
    Path(path).mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(path):  # TensorFlow takes brackets in a path for a pattern
        tf.saved_model.save(root, ".", signatures=serve)


def read_saved_model(path: Path) -> Any:
    with contextlib.chdir(path):
        return tf.saved_model.load(".").signatures["serving_default"]
