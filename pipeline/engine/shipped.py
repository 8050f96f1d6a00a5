"""An export as the commands use it, without TensorFlow."""

import dataclasses
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from components.core.console import warn
from components.core.errors import InputError
from components.core.options import Options, option
from components.core.runtime import thread_count
from components.core.shared_options import RuntimeOptions
from components.data.images import Preprocessing, UnreadableImage, to_rgb
from export.inference import Classifier
from pipeline.engine.folder import RunFolder

_BATCH_SIZE = 32
_MOST_DECODERS = 8  # each holds a whole photograph

Item = TypeVar("Item")


@dataclasses.dataclass(frozen=True)
class ModelOptions(Options):
    model: str | None = option(None, "An export folder, a run folder, or an .onnx file of an export.")
    threads: int | None = option(None, "CPU threads; by default one for each usable core.", low=1, high=4096)


def model_file(name: str) -> Path:
    """The ONNX file that `--model` means."""
    path = Path(name).expanduser()
    try:
        return next(filter(Path.is_file, (path, path / "model.onnx", path / "export/model.onnx")))
    except StopIteration:
        raise InputError(
            f"--model={path} holds no exported model. Give an export folder, an .onnx file, "
            "or the folder of a run whose export stage has finished."
        ) from None
    except OSError as error:
        raise InputError(f"{error}. Give --model an intact export.") from None


class Shipped:
    """An ONNX file with the class names and the preprocessing that export stored in it."""

    def __init__(self, file: Path, threads: int | None, kind: type[Classifier] = Classifier) -> None:
        self._decoders = min(thread_count(RuntimeOptions(threads=threads)), _MOST_DECODERS)
        try:
            self.classifier = kind(file, threads)
            if note := RunFolder(file.parent.parent).outdated(file.parent.name):
                warn(f"{file.parent}: {note}")
            stored = self.classifier.metadata
            self.classes: list[str] = json.loads(stored["classes"])
            self._preprocessing = Preprocessing.from_dict(json.loads(stored["preprocessing"]))
        except KeyError:
            raise InputError(f"{file} has no class names. Give a file that the export stage wrote.") from None
        except (OSError, ValueError) as error:
            raise InputError(f"{str(error).rstrip('. ')}. Give --model an intact export.") from None

    def pixels(self, image: Image.Image) -> np.ndarray:
        steps = self._preprocessing
        return steps.center(steps.fitted(to_rgb(image, steps.background)))

    def batches(
        self, items: Iterable[Item], load: Callable[[Item], Image.Image], skip: Callable[[Item, str], None]
    ) -> Iterator[tuple[list[Item], np.ndarray]]:
        """The items that can be read, with their pixels. `skip` gets each other one, and the reason."""

        def read(item: Item) -> np.ndarray | str:
            try:
                return self.pixels(load(item))
            except UnreadableImage as error:
                return error.reason

        rest = iter(items)
        with ThreadPoolExecutor(self._decoders) as pool:
            while batch := list(itertools.islice(rest, _BATCH_SIZE)):
                readable, images = [], []
                for item, image in zip(batch, pool.map(read, batch), strict=True):
                    if isinstance(image, str):
                        skip(item, image)
                    else:
                        readable.append(item)
                        images.append(image)
                if images:
                    yield readable, np.stack(images)
