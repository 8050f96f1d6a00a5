"""Decodes both domains, splits them and stores them for the other stages."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path

from PIL import ImageColor

from components.core.errors import InputError
from components.core.options import Options, option
from components.core.shared_options import PretrainedOptions, RuntimeOptions
from components.core.stage import Settings, Stage
from components.data.digests import data_digest
from components.data.images import FITS, Preprocessing
from components.data.listing import Location
from components.data.store import DOMAINS
from components.data.tables import check_encoding

_KINDS = "a folder, a .csv manifest, an .npz file, builtin:mnist5k, builtin:optdigits or tfds:NAME"


@dataclasses.dataclass(frozen=True)
class IngestOptions(Options):
    """The data, and how its images are prepared."""

    prefix = "ingest_"

    source: str | None = option(
        None, f"The labeled domain to learn from: {_KINDS}.", flag="source", hashed=False, path=True
    )
    target: str | None = option(
        None,
        "The domain that the model is for, in any of those forms.",
        flag="target",
        hashed=False,
        path=True,
    )
    target_unlabeled: str | None = option(
        None,
        "More target images. Their labels are ignored.",
        flag="target_unlabeled",
        hashed=False,
        path=True,
    )
    manifest_encoding: str | None = option(
        None,
        "The encoding of manifests that are neither Unicode nor Windows-1252, such as cp1251 or gbk.",
        flag="manifest_encoding",
        legacy=None,
    )
    target_labels: str = option(
        "all",
        "The target's labels that the run may use: all, none, or a number for each class. The others serve "
        "only for scores and pictures. `ignore` is for folder names that are no classes at all.",
        flag="target_labels",
    )
    target_classes: str | None = option(
        None,
        "The classes that the target holds, with commas between them. The source's others are left out.",
        flag="target_classes",
        legacy=None,
    )
    image_size: int | None = option(
        None,
        "Side of the model's input in pixels, or its limit on a pretrained stem; by default from the data.",
        flag="image_size",
        low=1,
        high=4096,
    )
    seed: int = option(0, "Seeds the splits and the choice of target labels.", low=0, high=2**31 - 1)
    fit: str = option("stretch", "How an image becomes a square.", choices=FITS)
    crop_fraction: float = option(
        1.0, "The central share of the square's side that the model sees outside training.", low=0.25, high=1
    )
    background: str = option("white", "The color behind transparency and of padding: a name or #rrggbb.")
    color_matters: bool | None = option(
        None,
        "Color or brightness tells classes apart, so training keeps them; by default from the data.",
    )
    max_images: int | None = option(None, "Keeps at most this many images of each domain.", low=1)
    max_unreadable: float = option(
        0.3, "Stops when a larger share of a data set's images cannot be read.", low=0, high=1, hashed=False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(r"all|none|ignore|[1-9][0-9]{0,8}", self.target_labels):
            raise InputError(
                f"--target_labels must be all, none, ignore or at least 1; got {self.target_labels!r}."
            )
        check_encoding(self.manifest_encoding)
        try:
            ImageColor.getrgb(self.background)
        except ValueError:
            raise InputError(
                f"--ingest_background must be a color's name or #rrggbb; got {self.background!r}."
            ) from None

    @property
    def labels_per_class(self) -> int | None:
        """How many target labels of each class are usable; None for all."""
        return (
            None if self.target_labels in ("all", "ignore") else int(self.target_labels.replace("none", "0"))
        )

    def data(self) -> dict[str, str]:
        """The data flags that are set, by name."""
        if not self.source or not self.target:
            raise InputError(f"Give both --source and --target, each {_KINDS}.")
        more = {"target_unlabeled": self.target_unlabeled} if self.target_unlabeled else {}
        return {"source": self.source, "target": self.target, **more}

    def location(self, flag: str, scratch: Path, runtime: RuntimeOptions) -> Location:
        return Location(self.data()[flag], scratch, runtime, flag in DOMAINS, self.manifest_encoding)

    def preprocessing(self, size: int) -> Preprocessing:
        red, green, blue, *_ = ImageColor.getrgb(self.background)
        return Preprocessing(size, round(size / self.crop_fraction), self.fit, background=(red, green, blue))


def _digests(settings: Settings, cache: Path) -> Mapping[str, str]:
    cache.mkdir(parents=True, exist_ok=True)
    options, runtime = settings[IngestOptions], settings[RuntimeOptions]
    return {flag: data_digest(flag, options.location(flag, cache, runtime)) for flag in options.data()}


def _try_data(settings: Settings, scratch: Path) -> None:
    from components.ingest.stage import try_data  # slow to import

    try_data(settings, scratch)


STAGE = Stage(
    "ingest",
    (IngestOptions, PretrainedOptions, RuntimeOptions),
    spare=("contact_sheet.png",),
    outside_inputs=_digests,
    try_outside=_try_data,
    tensorflow=False,
)
