"""Decodes both domains, splits them and stores them for the other stages."""

import contextlib
import dataclasses
import math
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import ImageColor

from components.core.errors import InputError
from components.core.options import each_of, option
from components.core.shared_options import PretrainedOptions, RuntimeOptions
from components.core.sizes import Size, shape_of, size_of, times
from components.core.stage import Settings, Stage
from components.data.decoding.images import FITS, Decoding, Preprocessing
from components.data.decoding.rasters import KINDS, Range
from components.data.options import ManifestOptions
from components.data.readers.digests import data_digest
from components.data.readers.listing import Location

_KINDS = "a folder, an archive, a manifest, a .parquet or .npz file, builtin:NAME or tfds:NAME"


def _data(flag: str, help: str, main: bool = False) -> Any:
    """A flag that names data, which is hashed by its content."""
    return option(None, help, flag=flag, main=main, hashed=False, path=True)


class IngestOptions(ManifestOptions):
    """The data, and how its images are prepared."""

    prefix = "ingest_"
    fixed = (
        *("image_size", "ingest_seed", "ingest_fit", "ingest_crop_fraction", "ingest_background"),
        *("ingest_bands", "ingest_range", "ingest_color_matters"),
    )

    source: str | list[str] | None = _data(
        "source", f"The labeled domain to learn from: {_KINDS}. Give it again to pool several.", main=True
    )
    target: str | None = _data("target", "The domain that the model is for, in any such form.", main=True)
    target_unlabeled: str | None = _data("target_unlabeled", "More target images. Their labels are ignored.")
    source_images: str | None = _data(
        "source_images", "The folder of the source manifest's images, where they are not found beside it."
    )
    target_images: str | None = _data("target_images", "Likewise for the target's manifest.")
    baseline: str | None = _data(
        "baseline",
        "Your own model's answers for the target, to compare with: a table of path and label, or of path and "
        "p_<class>, as `predict` writes it.",
    )
    target_labels: str = option(
        "all",
        "The target's labels that the run may use: all, none, or a number for each class. The others serve "
        "only for scores and pictures. `ignore` is for folder names that are no classes at all.",
        flag="target_labels",
        main=True,
    )
    target_classes: str | None = option(
        None,
        "The classes that the target holds, with commas between them. The source's others are left out.",
        flag="target_classes",
    )
    new_classes: str | None = option(
        None,
        "The classes that an update adds, with commas between them. Images in any other new folder count as "
        "unlabeled.",
        flag="new_classes",
    )
    image_size: int | str | None = option(
        None,
        "The model's input in pixels: a square's side, or height x width. By default from the data.",
        flag="image_size",
        main=True,
        low=1,
        high=4096,
    )
    seed: int = option(0, "Seeds the splits and the choice of target labels.", low=0, high=2**31 - 1)
    fit: str = option("stretch", "How an image is brought to the input's proportions.", choices=FITS)
    crop_fraction: float = option(
        1.0, "The central share of each side that the model sees outside training.", low=0.25, high=1
    )
    background: str = option("white", "The color behind transparency and of padding: a name or #rrggbb.")
    bands: str | None = option(
        None, "The bands of TIFFs and arrays to use, from 1: one for gray, or three for red, green and blue."
    )
    range: str | None = option(
        None,
        "The values that are black and white in images of more than 8 bits, as in 280,320; or `each`, which "
        "stretches every image on its own. By default from each domain's training images.",
    )
    color_matters: bool | None = option(
        None, "Color or brightness tells classes apart, so training keeps them; by default from the data."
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
        self.decoding()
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
        first, *others = each_of(self.source)
        further = {f"source_{number}": name for number, name in enumerate(others, 2)}
        return {"source": first, **further, "target": self.target, **more}

    def spelled(self, flag: str) -> str:
        """A key of `data`, as it was typed."""
        return f"--{'source' if flag.startswith('source') else flag}={self.data()[flag]}"

    def location(self, flag: str, scratch: Path, runtime: RuntimeOptions) -> Location:
        is_source = flag.startswith("source")
        return dataclasses.replace(
            self.located(self.data()[flag], scratch, runtime),
            labeled=flag != "target_unlabeled",
            images=self.source_images if is_source else self.target_images if flag == "target" else None,
            images_flag="source_images" if is_source else "target_images",
            ignores_labels=(flag, self.target_labels) == ("target", "ignore"),
            max_unreadable=self.max_unreadable,
        )

    def preprocessing(self, size: Size, ranges: Mapping[str, Range] | None = None) -> Preprocessing:
        """`ranges` are those found in a domain, which --ingest_range overrules."""
        red, green, blue, *_ = ImageColor.getrgb(self.background)
        resize, decoding = times(size, 1 / self.crop_fraction), self.decoding(ranges)
        return Preprocessing(size, resize, self.fit, background=(red, green, blue), decoding=decoding)

    def decoding(self, ranges: Mapping[str, Range] | None = None) -> Decoding:
        # The same for every size up to 224, so that the splits do not depend on it.
        jpeg_side = round(2 * max(224, *shape_of(size_of(self.image_size or 0))) / self.crop_fraction)
        given = dict.fromkeys(KINDS, _range(self.range)) if self.range else None
        return Decoding(jpeg_side, _bands(self.bands) if self.bands else (), given or ranges or {})


def _bands(text: str) -> tuple[int, ...]:
    bands = [each.strip() for each in text.split(",")]
    if len(bands) not in (1, 3) or not all(re.fullmatch(r"[1-9][0-9]{0,4}", each) for each in bands):
        raise InputError(f"--ingest_bands must be one or three numbers from 1, as in 4,3,2; got {text!r}.")
    return tuple(map(int, bands))


def _range(text: str) -> Range | str:
    if text == "each":
        return text
    with contextlib.suppress(ValueError):
        black, white = map(float, text.split(","))
        if -math.inf < black < white < math.inf:
            return black, white
    raise InputError(f"--ingest_range must be `each` or two rising numbers, as in 280,320; got {text!r}.")


def _digests(settings: Settings, cache: Path, stored: Mapping[str, str]) -> Mapping[str, str]:
    """Data that has changed since it was `stored` takes that copy's place only if it can be read."""
    options, runtime = settings[IngestOptions], settings[RuntimeOptions]
    found = {flag: data_digest(flag, options.location(flag, cache, runtime)) for flag in options.data()}
    if options.baseline:
        from components.ingest import baseline

        found["baseline"] = baseline.digest(options)
    if stored and found != stored:
        from components.ingest.stage import try_data  # slow to import

        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            try_data(settings, Path(scratch))
    return found


STAGE = Stage(
    "ingest", (IngestOptions, PretrainedOptions, RuntimeOptions), version=3, outside=_digests, runs_on="numpy"
)
