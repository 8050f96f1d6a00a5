"""Writes images with their heat maps into a folder."""

import collections
import re
from collections.abc import Sequence
from pathlib import Path, PurePath

import numpy as np
from PIL import Image, ImageOps

from components.core.errors import InputError
from components.data.classes import folded
from components.data.decoding.images import SUFFIXES
from export.explain import heat_map, overlaid, squares_for
from export.inference import Classifier
from pipeline.engine.shipped import Files

_LEAST_SIDE = 224  # px
_LONGEST_NAME = 60  # characters


class HeatMaps:
    def __init__(self, folder: Path, inputs: Sequence[str], files: Files, threads: int) -> None:
        if any(folder.resolve().is_relative_to(Path(each).resolve()) for each in inputs):
            raise InputError(f"--explain={folder} is among the images to classify. Give another folder.")
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"--explain={folder} cannot be made a folder: {error.strerror}.") from None
        self._folder, self._squares = folder, squares_for(len(files.model))
        self._network = Classifier(files.path, threads, files.model)
        self._taken = collections.Counter[str]()

    def write(self, path: str, image: np.ndarray, label: int) -> None:
        """As `<name>.heat.png`, and a second image of that name as `<name>.heat-2.png`."""
        name = PurePath(path).stem if path.lower().endswith(SUFFIXES) else PurePath(path).name
        name = re.sub(r'[<>:"\\|?*]', "_", name)[-_LONGEST_NAME:]
        self._taken[key := folded(name)] += 1
        number = f"-{self._taken[key]}" * (self._taken[key] > 1)
        scale = max(1, _LEAST_SIDE / max(image.shape[:2]))
        picture = Image.fromarray(overlaid(image, heat_map(self._network, image, label, self._squares)))
        ImageOps.scale(picture, scale, Image.Resampling.BILINEAR).save(
            self._folder / f"{name}.heat{number}.png"
        )
