"""Writes a SavedModel."""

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
    save_signature(serving_function(model, batch, decision), Path(path))


def save_signature(function: Any, folder: Path) -> None:
    serve, root = function.get_concrete_function(), tf.Module()
    root.weights = list(serve.variables)
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(folder):  # TensorFlow takes brackets in a path for a pattern
        tf.saved_model.save(root, ".", signatures=serve)
