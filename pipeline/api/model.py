"""An exported model, without TensorFlow."""

import functools
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from components.core.errors import InputError
from components.data.readers.listing import Entry
from components.data.readers.registry import reader_for
from export.explain import heat_map, squares_for
from export.inference import Inspector
from pipeline.api.arrays import Data, Picture, Where, as_contents, as_location
from pipeline.engine.shipped import Files, ModelOptions, Shipped, read_export


class Model:
    """Images are paths of files or folders, a file's bytes, PIL images or RGB arrays, of any size.

    One alone counts as a list of one. They are decoded and resized as in training. One that cannot be read,
    or an array whose layout or scale is in doubt, raises `InputError`.

    Attributes:
        file: the ONNX file.
        classes: the class names, in the order of the probabilities.
    """

    def __init__(self, files: Files, threads: int | None = None) -> None:
        self.file, self._files, self._threads = files.path.absolute(), files, threads
        self._shipped = Shipped(files, threads)
        self.classes: list[str] = self._shipped.classes

    def __reduce__(self) -> tuple[Any, ...]:
        """The file's bytes travel, so the other process needs no shared disk."""
        return Model, (self._files, self._threads)

    def __repr__(self) -> str:
        return f"<adaptnas.Model of {len(self.classes):,} classes, from {self.file}>"

    def predict(self, images: Picture | Iterable[Picture]) -> list[str | None]:
        """Each image's class, or None if it is unlike those that the model was made for."""
        found = self._each(self._shipped.classifier.decide, images)
        return [self.classes[label] if label >= 0 else None for _, (label,) in found]

    def probabilities(self, images: Picture | Iterable[Picture]) -> np.ndarray:
        """Float32, [images, classes]."""
        found = self._each(self._shipped.classifier, images)
        return np.concatenate([np.zeros((0, len(self.classes)), np.float32), *found])

    def embed(self, images: Picture | Iterable[Picture]) -> np.ndarray:
        """The features that enter the last layer: float32, [images, features]."""
        batches = [features for _, _, features in self._each(self._inspector.inspect, images)]
        return np.concatenate(batches) if batches else np.zeros((0, 0), np.float32)

    def explain(self, images: Picture | Iterable[Picture]) -> np.ndarray:
        """What spoke for each answer, from 0 to 1 over the model's input: [images, height, width]."""
        network, squares = self._shipped.classifier, squares_for(len(self._files.model))
        maps = list(self._each(lambda x: heat_map(network, x[0], network.decide(x)[1][0], squares), images))
        return np.array(maps, np.float32).reshape(-1, *network.image_shape[:2])

    def evaluate(self, data: Data, split: str | None = None) -> dict[str, Any]:
        """What `pipeline.evaluate --json` prints: `accuracy`, `interval`, `count`, `drift` and more.

        Args:
            data: as for `fit`'s target, with or without labels.
            split: `train`, `validation` or `test`, to score only that one.
        """
        from pipeline.evaluate import findings  # slow to import
        from pipeline.evaluate.batch import Batch, Examiner

        examiner = Examiner(self._files, self._threads)
        with tempfile.TemporaryDirectory(prefix="adaptnas-") as scratch:
            name = as_location(data, Path(scratch), "data")
            location = ModelOptions(threads=self._threads).location(name, Path(scratch))
            with reader_for(None, location) as reader:
                return findings.of(Batch.of(reader.read(location), examiner, split), examiner)

    def _each(self, work: Callable[[np.ndarray], Any], images: Picture | Iterable[Picture]) -> Iterator[Any]:
        def refuse(entry: Entry, reason: str) -> None:
            raise InputError(f"{entry.path} cannot be read: {reason}.")

        entries = (Entry(name, content) for name, content in as_contents(images))
        return (
            x for batch in self._shipped.batches(work, entries, lambda entry: entry, refuse) for _, x in batch
        )

    @functools.cached_property
    def _inspector(self) -> Inspector:
        return Inspector(self.file, 1, self._files.model)


def load(path: Where, threads: int | None = None) -> Model:
    """Opens an export folder, a run folder or an .onnx file of an export.

    Args:
        threads: CPU threads; by default one for each usable core.

    Raises:
        InputError: there is no intact export.
    """
    return Model(read_export(os.fspath(path)), ModelOptions(threads=threads).threads)
