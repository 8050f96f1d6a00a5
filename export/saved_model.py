"""Writes a SavedModel."""

from pathlib import Path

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
    tf.saved_model.save(root, str(path), signatures=serve)
