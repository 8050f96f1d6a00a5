"""Losses, and the pseudo-labels of self-training.

Each sample comes with its weight, which already divides by the batch over all replicas.
"""

import math

import numpy as np
import tensorflow as tf

from components.training.distribute import total

_CONFIDENCE = 0.7
_BALANCE = 2
_BALANCE_FADES = (0.5, 0.8)  # shares of the training
_LEAST_SHARE = 0.3  # of an even share
_SHARES_MOMENTUM = 0.98


def class_loss(logits: tf.Tensor, labels: tf.Tensor, weights: tf.Tensor, smoothing: float = 0.0) -> tf.Tensor:
    """Cross-entropy. A sample without a label adds nothing."""
    classes = logits.shape[-1]
    wanted = tf.one_hot(labels, classes) * (1 - smoothing) + smoothing / classes
    losses = -tf.reduce_sum(wanted * tf.nn.log_softmax(tf.cast(logits, tf.float32)), -1)
    return tf.reduce_sum(losses * weights * tf.cast(labels >= 0, tf.float32))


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


def balance(progress: float) -> float:
    """The `power` of `pseudo_labels`: how hard it evens out the classes.

    Early on, that keeps one class from swallowing another. It also splits the large classes of an uneven
    target, so it fades, and the last steps join them again.
    """
    return float(np.interp(progress, _BALANCE_FADES, [_BALANCE, 0]))


def pseudo_labels(logits: tf.Tensor, allowed: tf.Tensor, shares: tf.Variable, power: tf.Tensor) -> tf.Tensor:
    """The trusted predictions on a clean target batch, and -1 for the rest.

    `shares` is the running mean of the predictions, updated here. They are divided by it, raised to `power`,
    so a class that is predicted often must be surer.
    """
    logits = tf.where(allowed, logits, logits.dtype.min)
    replicas = tf.distribute.get_replica_context().num_replicas_in_sync
    mean = total(tf.reduce_mean(tf.nn.softmax(logits), 0)) / replicas
    updated = _SHARES_MOMENTUM * shares + (1 - _SHARES_MOMENTUM) * mean
    shares.assign(updated)
    # Without a floor, a class that the target lacks would outweigh every other.
    floor = _LEAST_SHARE / tf.reduce_sum(tf.cast(allowed, tf.float32))
    balanced = tf.nn.softmax(logits - power * tf.math.log(tf.maximum(updated, floor)))
    return tf.where(tf.reduce_max(balanced, -1) >= _CONFIDENCE, tf.argmax(balanced, -1, tf.int32), -1)
