"""How rows of a data set become a network's inputs."""

from typing import Protocol

import numpy as np
import tensorflow as tf

from components.data.store import Subset

Draw = dict[str, np.ndarray]


class Feed(Protocol):
    """`draw` and `read` work in NumPy, ahead of a step; `apply` and `plain` are part of its graph."""

    def draw(
        self, rng: np.random.Generator, count: int, cutout: float = 0.0, backdrops: np.ndarray | None = None
    ) -> Draw:
        """Random parameters, a row for each of `count` images."""

    def read(self, batch: Subset, draw: Draw | None = None, turns: np.ndarray | None = None) -> np.ndarray:
        """For `apply` or, without a draw, for `plain`. `turns` rotates each image by so many quarters."""

    def apply(self, inputs: tf.Tensor, draw: dict[str, tf.Tensor], /) -> tf.Tensor: ...

    def plain(self, inputs: tf.Tensor, /) -> tf.Tensor: ...

    def served(self, batch: Subset) -> np.ndarray:
        """What the Keras model takes."""
