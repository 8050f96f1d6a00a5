"""In an update from scratch, the earlier model stands in for the teachers, and labels correct its answers."""

from pathlib import Path

import keras
import numpy as np
from threadpoolctl import threadpool_limits

from components.core.chunks import chunks
from components.core.files import write_rows
from components.core.records import Taught, Trained
from components.data.store import Dataset, Subset
from components.data.teacher import SOFT_LABELS, Teacher
from components.labeling.labeling import own_anchors
from components.labeling.model import LabelModel, Opinions
from export.head import with_features

_BATCH = 256


def teacher(earlier: Path, data: Dataset, classes: tuple[str, ...], folder: Path) -> Teacher:
    """`earlier` is a retrain stage, and `classes` are the update's. The soft labels go into `folder`."""
    model = keras.saving.load_model(earlier / "model.keras", compile=False)
    both = with_features(model)
    names = tuple(dict.fromkeys([*Trained.read(earlier).classes, *classes]))

    def passed(images: Subset) -> list[np.ndarray]:
        parts = (both.predict_on_batch(x.take(size=data.image_size)) for x in chunks(images, _BATCH))
        return list(map(np.concatenate, zip(*parts, strict=True)))

    probabilities, features = passed(anchors := own_anchors(data))
    center, everything = features.mean(0), data.everything("target")
    folder.mkdir(parents=True, exist_ok=True)
    with threadpool_limits(1, "blas"):  # so that the labels do not depend on the thread count
        opinions = Opinions.of_model(center, probabilities, features).widened(len(names))
        fitted = LabelModel.fit(opinions, data.labels("target", names)[anchors.rows])
        soft = (fitted(Opinions.of_model(center, *passed(x)))[:, :-1] for x in chunks(everything, _BATCH))
        write_rows(folder / SOFT_LABELS, len(everything), soft)
    Taught(classes=list(names)).write(folder)
    return Teacher(folder)
