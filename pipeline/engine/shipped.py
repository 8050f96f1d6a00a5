"""An export as the commands use it, without TensorFlow."""

import dataclasses
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np

from components.core.console import warn
from components.core.errors import InputError
from components.core.options import Options, option
from components.core.runtime import thread_count
from components.core.shared_options import RuntimeOptions
from components.core.text import printable
from components.data.decoding.errors import UnreadableImage
from components.data.decoding.images import Content, Preprocessing, opened
from components.data.options import ManifestOptions
from components.data.readers.listing import Entry, Location
from export.inference import Classifier
from export.signature import STATISTICS
from pipeline.engine.folder import RunFolder

_BATCH = 32  # images
_SHARED = 50_000_000  # bytes. Threads share the work on one image only in a larger model
_ERASED = "decoded as in training, it is one flat color, so its answer means nothing"

Item = TypeVar("Item")
Result = TypeVar("Result")
Answer = dict[str, str | float | None]


class ExportOptions(Options):
    model: str | None = option(None, "An export folder, a run folder, or an .onnx file of an export.")
    threads: int | None = option(None, "CPU threads; by default one for each usable core.", low=1, high=4096)


class AnswerOptions(ExportOptions):
    top_k: int = option(1, "Adds the runners-up, as label_2,probability_2 and so on up to this rank.", low=1)
    all_probabilities: bool = option(False, "Adds the probability of each class, named p_<class>.")
    min_probability: float = option(
        0.0,
        "Leaves `label` empty where its probability is below this, but never for a class in --min_recall.",
        low=0,
        high=1,
    )


class ModelOptions(ManifestOptions, ExportOptions):
    image_folder: str | None = option(
        None, "The folder of a manifest's images, where they are not beside it."
    )

    def location(self, name: str, scratch: Path) -> Location:
        plain = self.located(name, scratch, RuntimeOptions(threads=self.threads))
        return dataclasses.replace(plain, images=self.image_folder)


@dataclasses.dataclass(frozen=True)
class Files:
    """An export's, read at one moment, since an update or a restore may replace them at any other."""

    path: Path  # of the ONNX file
    model: bytes = dataclasses.field(repr=False)
    statistics: bytes | None = dataclasses.field(repr=False)


def read_export(name: str) -> Files:
    """What `--model` means."""
    path = Path(name).expanduser()
    try:
        file = next(filter(Path.is_file, (path, path / "model.onnx", path / "export/model.onnx")))
        statistics = file.with_name(STATISTICS)
        known = file.name in ("model.onnx", "model.int8.onnx") and statistics.exists()
        return Files(file, file.read_bytes(), statistics.read_bytes() if known else None)
    except StopIteration:
        raise InputError(
            f"--model={path} holds no exported model. Give an export folder, an .onnx file, "
            "or the folder of a run whose export stage has finished."
        ) from None
    except OSError as error:
        raise InputError(f"{error}. Give --model an intact export.") from None


class Shipped:
    """An ONNX file with the class names and the preprocessing that export stored in it."""

    def __init__(self, files: Files, threads: int | None, kind: type[Classifier] = Classifier) -> None:
        file = files.path
        self.threads = thread_count(RuntimeOptions(threads=threads))
        try:
            self.classifier = kind(file, self.threads if len(files.model) > _SHARED else 1, files.model)
            if note := RunFolder(file.parent.parent).outdated(file.parent.name):
                warn(f"{file.parent}: {note}")
            stored = self.classifier.metadata
            self.classes: list[str] = json.loads(stored["classes"])
            self.required = list(map(self.classes.index, json.loads(stored.get("required", "[]"))))
            self._preprocessing = Preprocessing.from_dict(json.loads(stored["preprocessing"]))
        except KeyError:
            raise InputError(f"{file} has no class names. Give a file that the export stage wrote.") from None
        except (OSError, ValueError) as error:
            raise InputError(f"{str(error).rstrip('. ')}. Give --model an intact export.") from None

    def pixels(self, content: Content) -> tuple[np.ndarray, list[str]]:
        """The model's input, and what the decoder has to say of it."""
        steps = self._preprocessing
        steps = dataclasses.replace(steps, decoding=steps.decoding and steps.decoding.suited_to(content))
        with opened(content, steps) as picture:
            fitted = steps.fitted(picture.rgb)
            erased = steps.decoding and picture.looks_flat(fitted) and picture.has_content()
            return steps.center(fitted), picture.notes + [_ERASED] * bool(erased)

    def answer(self, probabilities: np.ndarray, label: int, options: AnswerOptions) -> Answer:
        """One image's, as `predict` prints it and `serve` sends it."""
        least, found = 0 if label in self.required else options.min_probability, Answer()
        order = np.lexsort((-probabilities, np.arange(len(self.classes)) != label))
        for rank, index in enumerate(order[: options.top_k], 1):
            withheld, number = rank == 1 and (index != label or probabilities[index] < least), f"_{rank}"
            found["label" + number * (rank > 1)] = None if withheld else self.classes[index]
            found["probability" + number * (rank > 1)] = round(float(probabilities[index]), 6)
        if options.all_probabilities:
            found |= {
                f"p_{x}": round(p, 6) for x, p in zip(self.classes, probabilities.tolist(), strict=True)
            }
        return found

    def batches(
        self,
        work: Callable[[np.ndarray], Result],
        items: Iterable[Item],
        entry_of: Callable[[Item], Entry],
        skip: Callable[[Item, str], None],
    ) -> Iterator[list[tuple[Item, Result]]]:
        """The items that can be read, with what `work` makes of each one's pixels, as a batch of one.

        `skip` gets each other one, and the reason. A thread takes an image all the way, so none waits.
        """

        def read(item: Item) -> tuple[Result, list[str]] | str:
            try:
                pixels, notes = self.pixels(entry_of(item).content)
            except UnreadableImage as error:
                return error.reason
            return work(pixels[None]), notes

        def started() -> list[tuple[Item, Future]]:
            return [
                (item, pool.submit(read, item)) for item in itertools.islice(rest, max(_BATCH, self.threads))
            ]

        rest, said = iter(items), set[str]()
        with ThreadPoolExecutor(self.threads) as pool:
            following = started()
            while batch := following:
                following, done = started(), []
                batch[-1][1].result()  # waking for each would take the others' time
                for item, future in batch:
                    if isinstance(found := future.result(), str):
                        skip(item, found)
                        continue
                    done.append((item, found[0]))
                    for note in (x for x in found[1] if x not in said or x == _ERASED):
                        warn(printable(f"{entry_of(item).path}: {note}."))
                        said.add(note)
                if done:
                    yield done
