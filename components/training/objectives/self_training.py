"""Learns unlabeled target images from the network's own trusted predictions on their clean views."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from components.training.distribute import total
from components.training.losses import share
from components.training.objectives.objective import Objective, Tensors, filled_in, ramped_strength
from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem

CONFIDENCE = 0.7
_BALANCE = 2
_BALANCE_FADES = (0.5, 0.8)  # shares of the training
_LEAST_RATIO, _MOMENTUM = 0.3, 0.98


class SelfTraining(Objective):
    def __init__(self, problem: RetrainProblem) -> None:
        self._even = (problem.target_classes / max(1, problem.target_classes.sum())).astype(np.float32)
        self.variables = [tf.Variable(self._even, trainable=False)]

    def schedule(self, options: RetrainOptions, progress: float) -> dict[str, float]:
        return {"adaptation": ramped_strength(options, progress), "balance": balance(progress)}

    def annotate(
        self, domain: str, batch: Tensors, common: Tensors, predict: Callable[[], tf.Tensor]
    ) -> tuple[Tensors, Tensors]:
        if domain != "target":
            return {}, {}
        guesses = pseudo_labels(predict(), self._even, self.variables[0], common["balance"])
        labels = filled_in(batch, tf.one_hot(guesses, len(self._even)), common["adaptation"])
        return labels, {"pseudo_label_share": share(guesses >= 0, batch["labels"] < 0)}


def balance(progress: float) -> float:
    """The `pull` of `pseudo_labels`: how hard it evens out the classes.

    Early on, that keeps one class from swallowing another. It also splits the large classes of an uneven
    target, so it fades, and the last steps join them again.
    """
    return float(np.interp(progress, _BALANCE_FADES, [_BALANCE, 0]))


def pseudo_labels(
    logits: tf.Tensor, wanted: tf.Tensor, running: tf.Variable, pull: tf.Tensor, least: float = _LEAST_RATIO
) -> tf.Tensor:
    """The trusted predictions on a clean target batch, and -1 for the rest.

    `running` is the mean of the predictions, updated here. A class that passes its `wanted` share must be
    surer. The `least` ratio limits how hard one is pushed, since the target may lack it.
    """
    logits = tf.where(wanted > 0, logits, -1e4)
    replicas = tf.distribute.get_replica_context().num_replicas_in_sync
    mean = total(tf.reduce_mean(tf.nn.softmax(logits), 0)) / replicas
    running.assign(updated := _MOMENTUM * running + (1 - _MOMENTUM) * mean)
    ratio = tf.maximum(tf.math.divide_no_nan(updated, wanted), least)
    pulled = tf.nn.softmax(logits - pull * tf.math.log(ratio))
    return tf.where(tf.reduce_max(pulled, -1) >= CONFIDENCE, tf.argmax(pulled, -1, tf.int32), -1)
