"""The `Feed` of a network that reads a frozen prefix's features."""

import dataclasses

import numpy as np
import tensorflow as tf

from components.data.augment import cut_out, holes
from components.data.feed import Draw
from components.data.store import Subset
from components.features.features import Features
from components.features.views import Views


@dataclasses.dataclass(frozen=True)
class FeatureFeed:
    features: Features
    views: Views
    view_count: int

    def draw(
        self, rng: np.random.Generator, count: int, cutout: float = 0.0, backdrops: np.ndarray | None = None
    ) -> Draw:
        draw = {"view": rng.integers(self.view_count, size=count)}
        rows, columns, _ = self.features.shape
        return draw | holes(rng, count, (rows, columns), cutout) if min(rows, columns) > 2 else draw

    def read(self, batch: Subset, draw: Draw | None = None, turns: np.ndarray | None = None) -> np.ndarray:
        return self.features.take(batch, self.views, draw["view"] if draw else None, turns)

    def apply(self, features: tf.Tensor, draw: dict[str, tf.Tensor]) -> tf.Tensor:
        return cut_out(self.plain(features), draw) if "rows" in draw else self.plain(features)

    def plain(self, features: tf.Tensor) -> tf.Tensor:
        return tf.cast(features, tf.float32)

    def served(self, batch: Subset) -> np.ndarray:
        return self.read(batch).astype(np.float32)
