"""Writes a SavedModel."""

from pathlib import Path

import keras
import tensorflow as tf

from export.serving import serving_function


def write_saved_model(model: keras.Model, path: str | Path) -> None:
    """Writes `model` with one signature, `serving_default`. Loading it needs only TensorFlow."""
    serve = serving_function(model)
    tf.saved_model.save(tf.Module(), str(path), signatures=serve)
