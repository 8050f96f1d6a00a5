"""Passes stored images through the final network, a batch at a time."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

import keras
import numpy as np

from components.core.chunks import chunks
from components.core.errors import RunError
from components.core.records import Trained
from components.core.sizes import side_of, size_of
from components.data.store import Subset
from components.data.teacher import Teacher
from export.head import last_dense
from export.serving import serving_function
from export.signature import OUTPUT

_PIXELS_A_BATCH = 2**18


class Passes:
    """With `stored`, the model is a head on a teacher, and those are its plain images' embeddings."""

    def __init__(self, model: keras.Model, stored: Mapping[str, np.ndarray] | None = None) -> None:
        self.model, dense = model, last_dense(model)
        both = keras.layers.Concatenate(name="features_and_logits")([dense.input, dense.output])
        self.size, (self.width, self._classes) = size_of(model.input_shape[1:3]), dense.kernel.shape
        self.batch_size = int(np.clip(_PIXELS_A_BATCH // side_of(self.size) ** 2, 8, 256))
        self._serve = serving_function(keras.Model(model.input, both))
        self._stored = stored
        if stored:
            self._head = keras.Model(model.get_layer("head.norm_0").input, both)

    @classmethod
    def of(cls, retrain: Path, teacher: Teacher | None) -> tuple[Self, Trained]:
        """Those of a retrain stage's model, and that stage's summary."""
        model = keras.saving.load_model(retrain / "model.keras", compile=False)
        trained = Trained.read(retrain)
        return cls(model, teacher.features_of(trained.model) if teacher else None), trained

    def batches(self, subset: Subset) -> list[Subset]:
        return chunks(subset, self.batch_size)

    def features(self, subset: Subset) -> np.ndarray:
        found = (self.outputs(batch)[0] for batch in self.batches(subset))
        return np.concatenate([np.zeros((0, self.width), np.float32), *found])

    def outputs(self, batch: Subset) -> tuple[np.ndarray, np.ndarray]:
        """The features and the logits."""
        if self._stored:
            both = np.asarray(self._head(self._stored[batch.domain][batch.rows].astype(np.float32)))
        else:
            both = np.asarray(self._serve(batch.take(size=self.size))[OUTPUT])
        if not np.isfinite(both).all():
            raise RunError("The final network's outputs are not finite. Retrain at a lower learning rate.")
        return both[:, : -self._classes], both[:, -self._classes :]
