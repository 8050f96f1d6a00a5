"""An update's retraining of cells: short and gentle, from the earlier model's weights."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import keras
import numpy as np

from components.core.records import Trained
from components.training.options import RetrainOptions
from components.training.trainer import Trainer

VIEWS = 3  # the features of a prefix are computed anew
_RATE, _WARMUP = 0.3, 0.1
_CLASSIFIER = "head.dense"


def options_for(options: RetrainOptions, earlier: Trained, share: float) -> RetrainOptions:
    """The model knows the source, so one step serves for a survey. It was saved with no auxiliary head."""
    steps = max(2, math.ceil(share * (earlier.first_steps or earlier.steps)))
    return dataclasses.replace(
        options,
        steps=steps,
        learning_rate=_RATE * options.learning_rate,
        warmup=_WARMUP,
        survey=min(options.survey, 1.5 / steps),
        auxiliary_weight=0.0,
    )


def weights_of(earlier: Path, task: Trainer) -> dict[str, np.ndarray]:
    """`earlier` is a retrain stage. A class that is new starts from nothing."""
    model = keras.saving.load_model(earlier / "model.keras", compile=False)
    classes = Trained.read(earlier).classes
    values = {}
    for weight in task.network.built.layers.weights:
        layer, _, role = weight.name.rpartition(".")
        if any(layer == each.name for each in model.layers):
            value = getattr(model.get_layer(layer), role).numpy()
            is_last = layer.startswith(_CLASSIFIER)
            values[weight.name] = by_class(value, classes, task.problem.classes) if is_last else value
    return values


def by_class(value: np.ndarray, old: Sequence[str], new: Sequence[str]) -> np.ndarray:
    places: Mapping[str, int] = {name: index for index, name in enumerate(old)}
    padded = np.concatenate([value, np.zeros_like(value[..., :1])], -1)
    return padded[..., [places.get(name, -1) for name in new]]
