"""Checks exported files against the Keras model that they came from."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import onnx
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from export import lite
from export.decision import Decision
from export.head import with_features
from export.inference import Classifier, decided
from export.signature import INPUT

BATCH_SIZES = (1, 17)
# Mostly relative: with a thousand classes, or a confident model, a fault shows only in small probabilities.
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-3, 1e-5
_VALUES_AT_ONCE = 2**18
_RANDOM_WORDS = ("Random", "Dropout", "Bernoulli", "Multinomial", "TruncatedNormal")

# How to run a file, for its probabilities and labels; and the ops in it.
Loaded = tuple[Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], set[str]]


class ParityError(Exception):
    """An exported file does not compute what the Keras model does."""


def check_parity(
    model: keras.Model, images: np.ndarray, *paths: str | Path, decision: Decision | None = None
) -> list[float]:
    """Loads each ONNX or .tflite file or SavedModel folder and compares it with `model` at batch 1 and 17.

    Args:
        images: real uint8 images. Fewer than 17 are repeated.
        decision: the one that the files were written with.

    Returns:
        For each path, the largest difference in any probability.

    Raises:
        ParityError: a file does not run, holds a random op or gives other probabilities or labels.
    """
    if not len(images):
        raise ValueError("`images` must hold at least one image; got none.")
    images = images[np.arange(max(BATCH_SIZES)) % len(images)]
    with tf.device("CPU"):  # a GPU may multiply at lower precision
        # Eager, so that the reference shares no traced graph with the exports. That keeps every activation.
        parts = np.array_split(images, min(len(images), 1 + images.size // _VALUES_AT_ONCE))
        network = with_features(model) if decision else lambda x, training: [model(x, training=training)]
        outputs = [network(tf.cast(part, model.inputs[0].dtype), training=False) for part in parts]
        expected, *features = (np.concatenate(each, dtype=np.float32) for each in zip(*outputs, strict=True))
        if not np.isfinite(expected).all():
            raise ParityError("The Keras model itself gives probabilities that are not finite.")

        def right(labels: np.ndarray) -> bool:
            given = (each[: len(labels)] for each in (images, *features, expected))
            return not decision or bool(decision.allows(labels, *given).all())

        return [_largest_difference(Path(path), images, expected, right) for path in paths]


def _largest_difference(
    path: Path, images: np.ndarray, expected: np.ndarray, right: Callable[[np.ndarray], bool]
) -> float:
    try:
        load = _load_saved_model if path.is_dir() else lite.load if path.suffix == ".tflite" else _load_onnx
        run, ops = load(path)
        outputs = [run(images[:size]) for size in BATCH_SIZES]
    except Exception as error:  # three libraries, with no common base of errors
        raise ParityError(f"{path.name} does not load and run: {error}") from error
    if random := sorted(op for op in ops if any(word in op for word in _RANDOM_WORDS)):
        raise ParityError(f"{path.name} holds random ops: {', '.join(random)}.")
    differences = []
    for size, (got, labels) in zip(BATCH_SIZES, outputs, strict=True):
        wanted = expected[:size]
        if got.shape != wanted.shape:
            raise ParityError(f"{path.name} gives shape {got.shape} where Keras gives {wanted.shape}.")
        differences.append(float(np.abs(got - wanted).max()))
        if not np.allclose(got, wanted, RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE):
            raise ParityError(
                f"{path.name} differs from Keras by up to {differences[-1]:.2g} at batch {size}."
            )
        if not right(labels):
            raise ParityError(f"{path.name} gives other labels than the decision does, at batch {size}.")
    return max(differences)


def _load_onnx(path: Path) -> Loaded:
    return Classifier(path, threads=1).decide, set(_onnx_ops(onnx.load_from_string(path.read_bytes()).graph))


def _onnx_ops(graph: Any) -> Iterator[str]:
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:  # branches and loop bodies
            yield from _onnx_ops(attribute.g)


def _load_saved_model(path: Path) -> Loaded:
    with contextlib.chdir(path):  # as in `save_signature`
        serve = tf.saved_model.load(".").signatures["serving_default"]
    graph = (
        saved_model_pb2.SavedModel.FromString((path / "saved_model.pb").read_bytes()).meta_graphs[0].graph_def
    )
    bodies = [graph.node, *(function.node_def for function in graph.library.function)]

    def run(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return decided({name: each.numpy() for name, each in serve(**{INPUT: images}).items()})

    return run, {node.op for body in bodies for node in body}
