"""How long the stages take, roughly. It is only shown: nothing is sized by it."""

from collections.abc import Mapping
from typing import Any

from components.core.sizes import side_of
from components.data.store import DOMAINS, Dataset
from components.training.options import RetrainOptions, TrainingOptions
from components.training.search_options import SearchOptions
from models.spec import STEM_STRIDES, stem_for

# Seconds on one core of an AMD EPYC.
_ON_A_BACKBONE = {"teach": 40, "search": 65, "tune": 35, "retrain": 45}
_AN_IMAGE = 0.08  # through the teachers
_A_STEP = 0.04  # of 3 cells of 12 channels, on 32 maps of 16 px
_TRACING = 10


def seconds(flags: Mapping[str, Any], data: Dataset, threads: int, parent: int | None) -> dict[str, float]:
    """With a `parent`, of an update."""
    if data.for_pretrained:
        images = sum(data.summary[x].new if parent else len(data.everything(x)) for x in DOMAINS)
        found = _ON_A_BACKBONE | {"teach": _ON_A_BACKBONE["teach"] + _AN_IMAGE * images}
    else:
        search = SearchOptions.from_flags(flags)
        mixed = len(search.operation_names) if search.relaxation == "softmax" else 1
        retraining = _training(RetrainOptions.from_flags(flags), data)
        found = {
            "search": 2 * _TRACING + mixed * search.nodes / 2 * _training(search, data),
            "tune": flags["tune_race"] * (4 * _TRACING + retraining / 3)
            + flags["tune_trials"] * retraining / 4,
            "retrain": _TRACING + retraining * (flags["update_share"] if parent else 1),
        }
    return {name: each / min(threads, 8) ** 0.7 for name, each in (found | {"export": _TRACING}).items()}


def _training(options: TrainingOptions, data: Dataset) -> float:
    side = side_of(data.image_size)
    side /= STEM_STRIDES[stem_for(side) if options.stem == "auto" else options.stem]
    work = options.batch_size / 32 * (side / 16) ** 2 * (options.channels / 12) ** 1.3 * options.cells / 3
    return options.length(len(data.subset("source", "train"))).steps * _A_STEP * (1 + work)
