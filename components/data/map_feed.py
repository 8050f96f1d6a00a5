"""The `Feed` of a network that reads a frozen stem's maps."""

import dataclasses

import numpy as np
import tensorflow as tf

from components.data.augment import cut_out, holes
from components.data.feed import Draw
from components.data.maps import Maps
from components.data.store import Subset
from components.data.views import Views

MOST_VIEWS = 10
_WORK_AN_IMAGE = 5e9  # multiply-adds over all of its views, so that a dear stem gets fewer


@dataclasses.dataclass(frozen=True)
class MapFeed:
    maps: Maps
    views: Views
    most_views: int = MOST_VIEWS

    @property
    def view_count(self) -> int:
        return int(np.clip(_WORK_AN_IMAGE // self.maps.multiply_adds, 1, self.most_views))

    def draw(
        self, rng: np.random.Generator, count: int, cutout: float = 0.0, backdrops: np.ndarray | None = None
    ) -> Draw:
        side = self.maps.shape[0]
        cut = holes(rng, count, side, cutout if side > 2 else 0).astype(np.float32)
        return {"view": rng.integers(self.view_count, size=count), "cut": cut}

    def read(self, batch: Subset, draw: Draw | None = None, turns: np.ndarray | None = None) -> np.ndarray:
        return self.maps.take(batch, self.views, draw["view"] if draw else None, turns)

    def apply(self, maps: tf.Tensor, draw: dict[str, tf.Tensor]) -> tf.Tensor:
        return cut_out(self.plain(maps), draw["cut"])

    def plain(self, maps: tf.Tensor) -> tf.Tensor:
        return tf.cast(maps, tf.float32)

    def served(self, batch: Subset) -> np.ndarray:
        return self.read(batch).astype(np.float32)
