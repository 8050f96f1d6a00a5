"""Named sets of options. Any flag overrides its preset."""

from typing import Any

from models.cells.operations import COMPACT_SPACE

WITHOUT_DATA, WITH_DATA = "demo", "quick"  # the presets of a run that names none

_BUILT_IN = {"source": "builtin:mnist5k", "target": "builtin:optdigits", "pretrained": "none"}

# A short search moves only with a large architecture rate and no decay. A retraining as short
# wants a high learning rate, and less cutout and drop-path than a long one.
_SHORT = {
    "search_recipe": "retraining",
    "search_operations": ",".join(COMPACT_SPACE),
    "search_nodes": 2,
    "search_relaxation": "softmax",
    "search_cells": 4,
    "search_channels": 8,
    "search_batch_size": 16,
    "tune_race": True,
    "search_learning_rate": 0.05,
    "search_warmup": 0.4,
    "search_architecture_rate": 0.03,
    "search_architecture_decay": 0.0,
    "retrain_learning_rate": 0.1,
    "retrain_optimizer": "muon",
    "retrain_nesterov": True,
    "retrain_warmup": 0.05,
    "retrain_drop_path": 0.05,
}

_PAPER = {
    "pretrained": "none",
    "search_batch_size": 128,
    "search_channels": 16,
    "search_image_size": 32,
    "search_stem": "small",
    "search_augmentation": "crop",
    "search_standardize": False,
    "retrain_stem": "small",
    "retrain_augmentation": "crop",
    "retrain_standardize": False,
    "retrain_adaptation": "none",
    "retrain_balance": 0.0,
    "retrain_auxiliary_width": 128,
    "image_size": 32,
}
_PAPER_PHOTOS = _PAPER | {
    "source": "tfds:cifar10",
    "target": "tfds:imagenet2012",
    "search_cells": 8,
    "search_epochs": 200,
    "search_target_per_class": 50,
    "search_flip": True,
    "retrain_flip": True,
}

PRESETS: dict[str, dict[str, Any]] = {
    # Checks the wiring; the model is of no use.
    "smoke": _BUILT_IN | _SHORT | {
        "ingest_max_images": 600,
        "search_channels": 4,
        "search_steps": 10,
        "search_architecture_rate": 0.2,
        "derive_rivals": 1,
        "retrain_cells": 3,
        "retrain_channels": 4,
        "retrain_batch_size": 16,
        "retrain_steps": 40,
    },
    # The default without data.
    "demo": _BUILT_IN | _SHORT | {
        "search_steps": 200,
        "retrain_cells": 3,
        "retrain_channels": 12,
        "retrain_steps": 800,
    },
    # The default with data. Ingest picks the size, stem, flips and cutout; a small data set ends sooner.
    "quick": _SHORT | {
        "search_epochs": 30,
        "search_max_steps": 300,
        "retrain_cells": 4,
        "retrain_channels": 12,
        "retrain_epochs": 100,
        "retrain_max_steps": 3600,
        "retrain_survey": 0.2,
    },
    # The paper's three, which want a GPU.
    "digits": _PAPER | {
        "source": "tfds:mnist",
        "target": "tfds:svhn_cropped",
        "search_cells": 5,
        "search_reductions": "1,2",
        "search_epochs": 100,
        "search_flip": False,
        "retrain_on": "target",
        "retrain_cells": 5,
        "retrain_channels": 16,
        "retrain_reductions": "1,2",
        "retrain_epochs": 100,
        "retrain_batch_size": 128,
        "retrain_flip": False,
        "retrain_cutout": 8 / 32,
    },
    "cifar10": _PAPER_PHOTOS | {
        "retrain_on": "source",
        "retrain_cells": 20,
        "retrain_channels": 36,
        "retrain_epochs": 600,
        "retrain_batch_size": 96,
        "retrain_cutout": 16 / 32,
    },
    "imagenet": _PAPER_PHOTOS | {
        "image_size": 224,
        "ingest_fit": "crop",
        "ingest_crop_fraction": 224 / 256,
        "retrain_on": "target",
        "retrain_stem": "large",
        "retrain_cells": 14,
        "retrain_channels": 48,
        "retrain_epochs": 250,
        "retrain_batch_size": 512,
        "retrain_learning_rate": 0.25,
        "retrain_schedule": "linear",
        "retrain_warmup": 5 / 250,
        "retrain_weight_decay": 3e-5,
        "retrain_augmentation": "resized_crop",
        "retrain_label_smoothing": 0.1,
        "retrain_cutout": 0.0,
        "retrain_drop_path": 0.0,
    },
}  # fmt: skip


def default_presets() -> dict[str, dict[str, Any]]:
    return {name: PRESETS[name] for name in (WITHOUT_DATA, WITH_DATA)}
