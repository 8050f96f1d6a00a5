"""A Keras classifier as one TensorFlow function for inference."""

import math
from typing import Any

import keras
import tensorflow as tf

from export.decision import Decision, stride_for
from export.head import with_features
from export.signature import INPUT, LABEL, NONE, OUTPUT

_LARGEST_CONSTANT = 2**17  # numbers


def image_shape(model: keras.Model) -> tuple[int, ...]:
    """The height, width and channels of a classifier's input. Refuses any other kind of model."""
    shapes = [[tuple(x.shape) for x in getattr(model, side, None) or ()] for side in ("inputs", "outputs")]
    if [[len(shape) for shape in side] for side in shapes] != [[4], [2]] or None in shapes[0][0][1:]:
        raise ValueError(
            "`model` must map one keras.Input of fixed (height, width, channels) to one vector of "
            f"probabilities; got inputs {shapes[0]} and outputs {shapes[1]}."
        )
    return shapes[0][0][1:]


def serving_function(model: keras.Model, batch: int | None = None, decision: Decision | None = None) -> Any:
    """A `tf.function` from uint8 images to `{"probabilities": ...}` and, with a `decision`, the `label`.

    Small weights go in as constants: such a graph is saved and loaded much sooner than one with a thousand
    variables, and the runtime can fold batch norm into the convolutions. Large ones stay variables, since
    TensorFlow holds many copies of a graph.
    """
    spec = tf.TensorSpec((batch, *image_shape(model)), tf.uint8, name=INPUT)
    weights = [(each, each.numpy()) for each in model.weights if math.prod(each.shape) <= _LARGEST_CONSTANT]
    network = with_features(model) if decision else model

    @tf.function(input_signature=[spec], autograph=False)
    def serve(images: tf.Tensor) -> dict[str, tf.Tensor]:
        with keras.StatelessScope(state_mapping=weights):
            found = network(tf.cast(images, model.inputs[0].dtype), training=False)
        if not decision:
            return {OUTPUT: tf.cast(found, tf.float32)}
        return {OUTPUT: found[0], LABEL: _label(decision, images, *found)}

    return serve


def _label(decision: Decision, images: tf.Tensor, probabilities: tf.Tensor, features: tf.Tensor) -> tf.Tensor:
    weights, center, axes = (x.astype("float32") for x in (decision.weights, decision.center, decision.axes))
    offsets = features - center
    distance = tf.reduce_sum(tf.square(offsets - offsets @ axes @ axes.T), 1)
    limit = tf.minimum(
        float(decision.reach), float(decision.most_left) * tf.reduce_sum(tf.square(offsets), 1)
    )
    rejected = (distance > limit) | (contrast_of(images) < float(decision.least_contrast))
    return tf.where(rejected, tf.constant(NONE, tf.int64), tf.argmax(probabilities * weights, 1))


def contrast_of(images: tf.Tensor) -> tf.Tensor:
    step = stride_for(min(images.shape[1:3]))
    pixels = tf.cast(images[:, ::step, ::step], tf.float32)
    return tf.reduce_mean(tf.abs(pixels - tf.reduce_mean(pixels, (1, 2), keepdims=True)), (1, 2, 3))
