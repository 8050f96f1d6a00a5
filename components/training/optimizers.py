"""SGD and Adam as PyTorch defines them, since the published recipes assume it.

Keras's differ where it matters here: their decay is decoupled, they clip before gradients are summed over
replicas, and they move rows that had no gradient.
"""

import math
from collections.abc import Sequence

import tensorflow as tf

from components.training.distribute import total
from models import device

MOMENTUM = 0.9
MAX_GRADIENT_NORM = 5.0
_ADAM_EPSILON = 1e-8
_FIRST_SCALE, _STEPS_TO_DOUBLE = 2.0**15, 2000


def learning_rate(
    step: int, steps: int, peak: float, schedule: str = "cosine", warmup: float = 0, end: float = 0
) -> float:
    progress = step / steps
    share = (1 + math.cos(math.pi * progress)) / 2 if schedule == "cosine" else 1 - progress
    return (end + (peak - end) * share) * min(1, (step + 1) / max(1, warmup * steps))


class _Optimizer:
    """Sums gradients over the replicas, and scales the loss in float16, skipping steps that overflow."""

    def __init__(self, dtype: str) -> None:
        self._scaled = dtype == "float16"
        self.scale = tf.Variable(_FIRST_SCALE if self._scaled else 1.0, trainable=False)
        self._good_steps = tf.Variable(0.0, trainable=False)
        self.variables = [self.scale, self._good_steps]

    def _slots(self, variables: Sequence[tf.Variable]) -> list[tf.Variable]:
        slots = [tf.Variable(tf.zeros(variable.shape), trainable=False) for variable in variables]
        self.variables += slots
        return slots

    def _reduce(self, gradients: list[tf.Tensor]) -> tuple[list[tf.Tensor], tf.Tensor, tf.Tensor | None]:
        """The true gradients, their norm and, in float16, whether to skip the step."""
        gradients = total(gradients)
        if not self._scaled:
            return gradients, tf.linalg.global_norm(gradients), None
        gradients = [gradient / self.scale for gradient in gradients]
        norm = tf.linalg.global_norm(gradients)
        # At a scale of 1 the scale is not to blame, and the loop gets to see the norm.
        skip = ~tf.math.is_finite(norm) & (self.scale > 1)
        good_steps = tf.where(skip, 0.0, self._good_steps + 1)
        self.scale.assign(
            self.scale * tf.where(skip, 0.5, tf.where(good_steps == _STEPS_TO_DOUBLE, 2.0, 1.0))
        )
        self._good_steps.assign(good_steps % _STEPS_TO_DOUBLE)
        return gradients, tf.where(skip, 0.0, norm), skip


class Sgd(_Optimizer):
    """Momentum, a clipped gradient and L2 decay. Rows that a sparse gradient leaves out are not touched."""

    def __init__(
        self, weights: Sequence[tf.Variable], nesterov: bool = False, dtype: str = "float32"
    ) -> None:
        super().__init__(dtype)
        self._weights, self._velocities, self._nesterov = weights, self._slots(weights), nesterov

    def apply(
        self, gradients: Sequence[tf.Tensor | tf.IndexedSlices], rate: tf.Tensor, decay: tf.Tensor
    ) -> tf.Tensor:
        """Takes a step and returns the gradient's norm. All replicas name the same distinct rows."""
        rows = [g.indices if isinstance(g, tf.IndexedSlices) else None for g in gradients]
        values, norm, skip = self._reduce(
            [g.values if isinstance(g, tf.IndexedSlices) else g for g in gradients]
        )
        clip = MAX_GRADIENT_NORM / tf.maximum(norm, MAX_GRADIENT_NORM)
        parts = zip(self._weights, self._velocities, values, rows, strict=True)
        for index, (weight, velocity, gradient, where) in enumerate(parts):
            old, old_speed = (
                tf.identity(v) if where is None else tf.gather(v, where) for v in (weight, velocity)
            )
            gradient = clip * gradient + decay * old
            speed = MOMENTUM * old_speed + gradient
            new = old - rate * self._direction(
                index, gradient + MOMENTUM * speed if self._nesterov else speed, old, decay
            )
            for variable, before, after in ((weight, old, new), (velocity, old_speed, speed)):
                after = _unless(skip, before, after)
                if where is None:
                    variable.assign(after)
                elif device.on_gpu():
                    variable.assign(_with_rows(variable, where, after))
                else:
                    variable.scatter_update(tf.IndexedSlices(after, where))
        return norm

    def _direction(self, index: int, momentum: tf.Tensor, weight: tf.Tensor, decay: tf.Tensor) -> tf.Tensor:
        return momentum


class Adam(_Optimizer):
    """The default betas are DARTS's, for the architecture."""

    def __init__(
        self, weight: tf.Variable, dtype: str = "float32", betas: tuple[float, float] = (0.5, 0.999)
    ) -> None:
        super().__init__(dtype)
        self._weight, self._betas = weight, betas
        self._state = self._slots([tf.constant(0.0), weight, weight])

    def apply(self, gradient: tf.Tensor, rate: tf.Tensor, decay: tf.Tensor) -> tf.Tensor:
        (gradient,), norm, skip = self._reduce([gradient])
        gradient += decay * self._weight
        (steps, mean, square), (beta1, beta2) = self._state, self._betas
        steps = steps + 1
        mean = beta1 * mean + (1 - beta1) * gradient
        square = beta2 * square + (1 - beta2) * gradient**2
        move = mean / (1 - beta1**steps) / (tf.sqrt(square / (1 - beta2**steps)) + _ADAM_EPSILON)
        updates = [steps, mean, square, self._weight - rate * move]
        for variable, after in zip([*self._state, self._weight], updates, strict=True):
            variable.assign(_unless(skip, variable, after))
        return norm


def _with_rows(matrix: tf.Variable, rows: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """A scatter as a gather, since a deterministic scatter on a GPU goes through the CPU."""
    is_row = tf.one_hot(rows, matrix.shape[0], axis=0)
    return tf.where(tf.reduce_max(is_row, 1, True) > 0, tf.gather(values, tf.argmax(is_row, 1)), matrix)


def _unless(skip: tf.Tensor | None, before: tf.Tensor, after: tf.Tensor) -> tf.Tensor:
    return after if skip is None else tf.where(skip, before, after)
