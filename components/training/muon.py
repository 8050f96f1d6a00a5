"""Muon (Jordan et al., 2024) for weights that are packed into vectors.

Keras's wants a variable for each kernel, and clips before gradients are summed over replicas.
"""

import collections
import math
from collections.abc import Sequence

import tensorflow as tf

from components.training.optimizers import MOMENTUM, Sgd
from models.layers.weights import Weight

KERNEL_RATE = 0.3  # of the learning rate
_QUINTIC, _ITERATIONS = (3.4445, -4.775, 2.0315), 4


class Muon(Sgd):
    """SGD, but a convolution's kernel moves about equally far along every direction of its momentum."""

    def __init__(
        self,
        vectors: Sequence[tf.Variable],
        layouts: Sequence[Sequence[Weight]],
        nesterov: bool = False,
        dtype: str = "float32",
    ) -> None:
        """Each layout names what lies along its vector's last axis. Without any, this is plain SGD."""
        super().__init__(vectors, nesterov, dtype)
        self._layouts = layouts

    def _direction(self, index: int, momentum: tf.Tensor, weight: tf.Tensor, decay: tf.Tensor) -> tf.Tensor:
        # Kernels of one shape are orthogonalized as a batch, which keeps the graph small.
        alike: dict[tuple[int, int], list[int]] = collections.defaultdict(list)
        for place, each in enumerate(self._layouts[index] if self._layouts else ()):
            if len(each.shape) == 4:
                alike[each.fan_in, each.size // each.fan_in].append(place)
        if not alike:
            return momentum
        sizes = [each.size for each in self._layouts[index]]
        parts, weights = tf.split(momentum, sizes, -1), tf.split(weight, sizes, -1)
        for (rows, columns), members in alike.items():
            speeds, kernels = (tf.stack([each[i] for i in members]) for each in (parts, weights))
            moves = tf.reshape(orthogonalized(tf.reshape(speeds, [-1, rows, columns])), speeds.shape)
            # Orthogonalizing erases the decay's size, so add it back, as large as momentum makes it in SGD.
            moves = KERNEL_RATE * _gain(rows, columns) * moves + decay / (1 - MOMENTUM) * kernels
            for place, move in zip(members, tf.unstack(moves), strict=True):
                parts[place] = move
        return tf.concat(parts, -1)


def _gain(rows: int, columns: int) -> float:
    return math.sqrt(max(rows, columns) / min(rows, columns))


def orthogonalized(matrices: tf.Tensor) -> tf.Tensor:
    """Each matrix with its singular values brought near 1, by Newton-Schulz iteration. Zero stays zero."""
    if matrices.shape[1] > matrices.shape[2]:
        return tf.linalg.matrix_transpose(orthogonalized(tf.linalg.matrix_transpose(matrices)))
    x, (a, b, c) = tf.math.l2_normalize(matrices, [1, 2], epsilon=1e-14), _QUINTIC
    for _ in range(_ITERATIONS):
        gram = tf.matmul(x, x, transpose_b=True)
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x
