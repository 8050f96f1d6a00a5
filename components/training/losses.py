"""Losses and metrics.

Each sample comes with its weight, which already divides by the batch over all replicas.
"""

import math

import tensorflow as tf


def class_loss(logits: tf.Tensor, labels: tf.Tensor, weights: tf.Tensor, smoothing: float = 0.0) -> tf.Tensor:
    """Cross-entropy with class numbers or rows of probabilities. -1, or a row of zeros, adds nothing."""
    classes = logits.shape[-1]
    labels = tf.one_hot(labels, classes) if labels.dtype.is_integer else labels
    wanted = labels * (1 - smoothing) + smoothing / classes
    losses = -tf.reduce_sum(wanted * tf.nn.log_softmax(tf.cast(logits, tf.float32)), -1)
    return tf.reduce_sum(losses * weights * tf.cast(tf.reduce_max(labels, -1) > 0, tf.float32))


def domain_loss(logits: tf.Tensor, is_target: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """The discriminator's cross-entropy. It descends on this; the reversal makes the features ascend."""
    return tf.reduce_sum(
        tf.nn.sigmoid_cross_entropy_with_logits(is_target, tf.cast(logits, tf.float32)) * weights
    )


def reversal_ramp(progress: float, schedule: str) -> float:
    """The paper's γ, from 0 to 1."""
    if schedule == "cosine":
        return (1 - math.cos(math.pi * progress)) / 2
    return 2 / (1 + math.exp(-10 * progress)) - 1


def share(hits: tf.Tensor, among: tf.Tensor | None = None) -> tf.Tensor:
    """A metric as [sum, count], which adds up over replicas and steps."""
    among = tf.ones_like(hits) if among is None else among
    return tf.stack([tf.reduce_sum(tf.cast(x, tf.float32)) for x in (hits & among, among)])


def summed(value: tf.Tensor) -> tf.Tensor:
    """A metric of which each replica holds a part, such as a loss."""
    return tf.stack([value, 1 / tf.distribute.get_replica_context().num_replicas_in_sync])


def averaged(value: tf.Tensor) -> tf.Tensor:
    """A metric that all replicas agree on."""
    return tf.stack([value, 1.0])


def accuracy(logits: tf.Tensor, labels: tf.Tensor, among: tf.Tensor | bool = True) -> tf.Tensor:
    return share(tf.argmax(logits, -1, tf.int32) == labels, (labels >= 0) & among)
