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
from ai_edge_litert.tools import flatbuffer_utils

from export.decision import Decision
from export.head import last_dense, with_features
from export.inference import decided
from export.saved_model import save_signature
from export.serving import contrast_of, serving_function
from export.signature import INPUT, LABEL, NONE, OUTPUT


def write_tflite(model: keras.Model, path: str | Path, decision: Decision | None = None) -> None:
    """Writes `model` for one image at a time, in built-in ops. XNNPACK wants fixed shapes."""
    if any(map(_scales_tokens, model.layers)):
        model = _spelled_out(model)
    _convert(serving_function(model, 1, decision), Path(path))


def write_integer(
    model: keras.Model, path: Path, images: np.ndarray, decision: Decision | None = None
) -> None:
    """Writes `model` without any float, with ranges from these uint8 `images`.

    Without a `decision`, its only output is the features.
    """
    # The converter wants floats at the input, and itself turns them into uint8.
    network = keras.models.clone_model(with_features(model), keras.Input(model.input_shape[1:]), lambda x: x)
    head = last_dense(model).get_weights()

    def serve(images: tf.Tensor) -> dict[str, tf.Tensor]:
        probabilities, features = network(images, training=False)
        if not decision:
            return {OUTPUT: features}
        return {OUTPUT: probabilities, LABEL: _integer_label(decision, images, features, *head)}

    images = images.astype(np.float32)
    images[0, 0, :2] = [[0], [255]]  # so that a pixel's value is its own code
    signature = [tf.TensorSpec(images[:1].shape, name=INPUT)]
    _convert(tf.function(serve, signature, autograph=False), path, images)


def _integer_label(
    decision: Decision, images: tf.Tensor, features: tf.Tensor, kernel: np.ndarray, bias: np.ndarray
) -> tf.Tensor:
    """In 8 bits no distance can pass the usual range, so each limit is taken off inside its product."""
    offsets, axes = features - decision.center.astype(np.float32), decision.axes.astype(np.float32)
    rest, width = offsets - offsets @ axes @ axes.T, len(axes)
    limits = [
        float(decision.most_left) ** 0.5 * offsets,
        tf.fill((1, width), float(decision.reach / width) ** 0.5),
    ]
    rejected = contrast_of(images) < decision.least_contrast
    for limit in limits if decision.center.any() else ():
        excess = tf.matmul(tf.concat([rest, limit], 1), tf.concat([rest, limit * -1.0], 1), transpose_b=True)
        rejected |= excess[0] >= 0
    scores = features @ kernel + (bias + np.log(decision.weights)).astype(np.float32)
    return tf.where(rejected, NONE, tf.argmax(scores, 1, tf.int32))


def _convert(serve: Any, path: Path, calibration: np.ndarray | None = None) -> None:
    """With images for `calibration`, the file holds integers only."""
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),  # as in `save_signature`
        contextlib.redirect_stdout(io.StringIO()),
    ):
        save_signature(serve, Path())
        converter = tf.lite.TFLiteConverter.from_saved_model(".")
        if calibration is not None:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: ([image[None]] for image in calibration)
            converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
            converter.inference_input_type = converter.inference_output_type = tf.uint8
        model = flatbuffer_utils.convert_bytearray_to_object(converter.convert())
    # The converter numbers the outputs, and sorts them. Programs take the first for the probabilities.
    (signature,), graph = model.signatureDefs, model.subgraphs[0]
    for each in (*signature.inputs, *signature.outputs):
        graph.tensors[each.tensorIndex].name = each.name
    graph.outputs = sorted(graph.outputs, key=lambda at: graph.tensors[at].name == LABEL.encode())
    path.write_bytes(flatbuffer_utils.convert_object_to_bytearray(model))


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
        outputs = {name: np.concatenate([each[name] for each in found]) for name in found[0]}
        scale, zero = serve.get_output_details()[OUTPUT]["quantization"]
        return decided(outputs | {OUTPUT: (scale or 1) * (outputs[OUTPUT].astype(np.float32) - zero)})

    return run, {op["op_name"].title() for op in ops}
