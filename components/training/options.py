"""The options of search and retraining, and what they come to on a data set. No TensorFlow here."""

import dataclasses
import math
import re
from collections.abc import Mapping
from pathlib import Path

from components.core.errors import InputError
from components.core.options import Options, option
from components.core.sizes import Size, side_of
from components.data.store import DOMAINS, Dataset
from components.training.objectives import METHODS
from models.spec import STEM_STRIDES, ModelSpec, NetworkSpec, stem_for

SEARCHED_RIVALS, MOST_RIVALS = 5, 40  # cells that meet the derived one in the table
# A linear head starts as a fitted probe and a backbone is pretrained, so their training is short and gentle.
_HEAD_RATE = 0.02
_TUNING_IMAGES, _TUNING_EPOCHS = 3200, 5  # of each domain; it sees the more of these


def supernet_part(folder: Path, checksums: Mapping[str, str]) -> str:
    """What a training reads of `search`: the weights that it may start from, if there are any."""
    return " ".join(checksums[name] for name in checksums if name.endswith(".safetensors"))


class PrecisionOptions(Options):
    """Number formats in search and retraining."""

    mixed_precision: str = option(
        "off",
        "Computes in 16 bits, for GPUs. Weights, the architecture and the export stay float32.",
        choices=("off", "float16", "bfloat16"),
    )

    @property
    def dtype(self) -> str:
        return "float32" if self.mixed_precision == "off" else self.mixed_precision


class CellOptions(Options):
    """Whether a model on a backbone has cells."""

    fixed = ("cell_search",)

    cell_search: str = option(
        "auto",
        "`auto` searches the sub-networks of a pretrained backbone, where the run has one. `always` searches "
        "cells, and puts them on the frozen backbone.",
        choices=("auto", "always"),
    )


class TrainingOptions(Options):
    """What search and retraining have in common."""

    cells: int = option(5, "Cells in the network.", low=1, high=100)
    channels: int = option(16, "Channels of a node in the first cell.", low=2, high=1024)
    reductions: str | None = option(
        None, "The reduction cells, counted from 0, such as `1,2`. By default at 1/3 and 2/3 of the depth."
    )
    stem: str = option(
        "auto",
        "A learned stem, which divides the image's size by 1, 2 or 8. `auto` is a backbone where the "
        "run has any, and else goes by that size.",
        choices=("auto", *STEM_STRIDES),
    )
    batch_size: int = option(32, "Images of each domain in a step, over all replicas.", low=2, high=65536)
    epochs: int = option(100, "Passes over the source's images, or the target's where it is alone.", low=1)
    steps: int | None = option(None, "Replaces the epochs.", low=1)
    max_steps: int | None = option(None, "Cuts the epochs short on a large data set.", low=1)
    learning_rate: float = option(0.025, "The weights' learning rate at its peak.", low=0)
    weight_decay: float = option(3e-4, "L2 decay, added to the clipped gradient.", low=0, high=1)
    augmentation: str = option(
        "strong",
        "`crop` pads and crops, `resized_crop` is the ImageNet recipe, and `strong` changes pose and style.",
        choices=("none", "crop", "resized_crop", "strong"),
    )
    flip: bool | None = option(None, "Mirror half of the images; by default where the data allows it.")
    standardize: bool | None = option(
        None,
        "Scale each image by its own mean and deviation; by default unless color tells the classes apart.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reductions is not None and not re.fullmatch(r"\d{1,3}(, ?\d{1,3})*", self.reductions):
            raise InputError(
                f"--{self.prefix}reductions must be cell numbers such as 1,2; got {self.reductions!r}."
            )

    def length(self, images: int) -> "Length":
        per_epoch = math.ceil(images / self.batch_size)
        return Length(self.steps or min(self.epochs * per_epoch, self.max_steps or 2**62), per_epoch)

    def spec(self, image_size: Size, classes: int, data: Dataset | None, features: int = 0) -> NetworkSpec:
        """With `features`, for a backbone's map of so many channels and of that size."""
        given = self.reductions and tuple(map(int, self.reductions.split(",")))
        by_data = data is not None and not data.picks.color_matters
        try:
            return NetworkSpec(
                image_size,
                classes,
                self.cells,
                self.channels,
                stem=stem_for(side_of(image_size)) if self.stem == "auto" else self.stem,
                reductions=tuple(x for x in given if x < self.cells or not features) if given else None,
                features=features,
                standardize=by_data if self.standardize is None else self.standardize,
            )
        except ValueError as error:
            flags = ", ".join(f"--{self.prefix}{name}" for name in ("stem", "cells", "reductions"))
            sizes = "--search_image_size, --image_size" if self.prefix == "search_" else "--image_size"
            raise InputError(f"{error} Change {sizes} or one of {flags}.") from None

    def check_replicas(self, replicas: int) -> None:
        if self.batch_size % replicas or self.batch_size < 2 * replicas:
            raise InputError(
                f"--{self.prefix}batch_size={self.batch_size} must give each of {replicas} replicas an equal "
                f"share of two images or more. Try {replicas * max(2, self.batch_size // replicas)}."
            )


@dataclasses.dataclass(frozen=True)
class Length:
    steps: int
    steps_per_epoch: int


class RetrainOptions(TrainingOptions):
    """Training the found cell."""

    prefix = "retrain_"
    fixed = (
        *("retrain_cells", "retrain_channels", "retrain_reductions", "retrain_stem", "retrain_standardize"),
        *("retrain_*steps", "retrain_epochs"),  # --update_share takes their place
    )

    on: str = option(
        "auto",
        "The domains to learn from. `auto` takes both where they share classes, else the labeled target; "
        "under --retrain_adaptation=none or batch_norm, the source alone.",
        choices=("auto", "target", "source", "both"),
    )
    adaptation: str = option(
        "auto",
        "How the target's unlabeled images are used: not at all, for batch norm's statistics, through a "
        "discriminator, with pseudo-labels of even shares, with pseudo-labels anchored to a survey, or with "
        "the teacher's. `auto` is `distillation` where there is a teacher, and else `anchored` where most of "
        "the target has no label.",
        choices=("auto", *METHODS),
    )
    adaptation_strength: float = option(
        1.0, "Scales the pseudo-labels' loss or the reversal.", low=0, high=100
    )
    survey: float = option(
        0.35,
        "The share of `anchored`'s steps that learn the source alone. With 0, `auto` is `self_training`.",
        low=0,
        high=0.9,
    )
    balance: float = option(
        0.5,
        "How far rare classes of the source are repeated: 0 not at all, 1 until they match the largest.",
        low=0,
        high=1,
    )
    probe_decay: float = option(
        0.05, "L2 decay of the linear probe, as which the head on a backbone starts.", low=1e-6, high=1000
    )
    backbone_rate: float = option(
        0.004, "Adam's peak step in fine-tuning, as a share of the weights' size.", low=0
    )
    schedule: str = option("cosine", "How the learning rate falls to zero.", choices=("cosine", "linear"))
    warmup: float = option(0.0, "The share of the steps over which the learning rate rises.", low=0, high=1)
    optimizer: str = option(
        "sgd",
        "`sgd` is the paper's. `muon` orthogonalizes the kernels' steps, and learns more in a short run.",
        choices=("sgd", "muon"),
    )
    nesterov: bool = option(False, "Use Nesterov's momentum.")
    label_smoothing: float = option(0.0, "The probability spread over all classes.", low=0, high=0.9)
    cutout: float | None = option(
        None,
        "The side of the cut-out square as a share of the image's; by default from the data.",
        low=0,
        high=1,
    )
    drop_path: float = option(
        0.2, "The chance of dropping an edge, reached at the last step.", low=0, high=0.9
    )
    auxiliary_weight: float = option(0.4, "The weight of the auxiliary head's loss; 0 leaves it out.", low=0)
    auxiliary_width: int | None = option(
        None,
        "The auxiliary head's first width; by default four times the channels, at most 128.",
        low=1,
        high=4096,
    )

    def suited_to(self, spec: ModelSpec, data: Dataset) -> "RetrainOptions":
        return (
            dataclasses.replace(self, channels=spec.cells.channels) if spec.cells else self.for_a_head(data)
        )

    def for_a_head(self, data: Dataset) -> "RetrainOptions":
        images = max(len(data.subset(domain, "train")) for domain in DOMAINS)
        enough = math.ceil(max(_TUNING_IMAGES, _TUNING_EPOCHS * images) / self.batch_size)
        most = self.max_steps and min(self.max_steps, enough)  # given epochs have no cap
        return dataclasses.replace(
            self, learning_rate=_HEAD_RATE * self.learning_rate, max_steps=most, drop_path=0.0
        )

    @property
    def guesses(self) -> bool:
        """Whether, beside a teacher, it adapts in some other way than by that."""
        method = METHODS.get(self.adaptation)
        return bool(method and method.objective and not method.needs_teacher)


class TuneOptions(Options):
    """Short trainings that choose the model and, if asked, its hyperparameters."""

    prefix = "tune_"
    fixed = ("tune_*",)
    limits = ("retrain_cells", "retrain_channels")

    trials: int = option(
        0,
        "Trials of hyperparameters, of which the first has the options as given. 0 tunes nothing.",
        low=0,
        high=1000,
    )
    steps: int | None = option(
        None,
        "Steps in a trial; by default a quarter of the retraining's, and for a cell an eighth, up to 200.",
        low=1,
    )
    race: bool = option(
        False, "Lets the derived cell's rivals enter the table, and widens a cell of few nodes."
    )
    latency_ms: float | None = option(
        None,
        "Fits the network to this latency, or as near as it can. Unlike --max_latency_ms, it blocks nothing.",
        low=0,
    )
    size_from: str | None = option(
        None,
        "An earlier run's tune/choice.json, whose model is then the table's only row.",
        hashed=False,
        path=True,
    )
    choose: str | None = option(
        None,
        "The id of the table's row to train and export, in place of the default.",
        flag="choose",
        main=True,
    )
