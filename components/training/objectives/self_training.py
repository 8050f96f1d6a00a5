"""Learns unlabeled target images from the network's own trusted predictions on their clean views."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from components.training.distribute import total
from components.training.losses import share
from components.training.objectives.objective import Objective, Tensors, filled_in, ramped_strength
from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem

_CONFIDENCE = 0.7
_BALANCE = 2
_BALANCE_FADES = (0.5, 0.8)  # shares of the training
_LEAST_SHARE = 0.3  # of an even share
_SHARES_MOMENTUM = 0.98


class SelfTraining(Objective):
    def __init__(self, problem: RetrainProblem) -> None:
        self._allowed = problem.target_classes

    def state(self) -> list[np.ndarray]:
        return [self._allowed / max(1, self._allowed.sum())]

    def schedule(self, options: RetrainOptions, progress: float) -> dict[str, float]:
        return {"adaptation": ramped_strength(options, progress), "balance": balance(progress)}

    def annotate(
        self, domain: str, batch: Tensors, common: Tensors, predict: Callable[[], tf.Tensor]
    ) -> tuple[Tensors, Tensors]:
        if domain != "target":
            return {}, {}
        guesses = pseudo_labels(predict(), self._allowed, self.variables[0], common["balance"])
        labels = filled_in(batch, tf.one_hot(guesses, len(self._allowed)), common["adaptation"])
        return labels, {"pseudo_label_share": share(guesses >= 0, batch["labels"] < 0)}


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
