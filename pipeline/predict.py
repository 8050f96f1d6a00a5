"""Classifies image files with an exported model, and prints CSV: path,label,probability.

    python -m pipeline.predict --model=runs/field/export photos/ one.jpg

--model is an export folder, a run folder, or an .onnx file of an export.
Folders are searched to any depth. A file that cannot be read is reported on standard error, and the rest
go on. The exit status is 2 if that file was named on the command line, or if no image was classified.
"""

import csv
import itertools
import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from absl import flags

from components.core import console
from components.core.console import say, warn
from components.core.errors import InputError
from components.core.text import printable
from components.data.folders import walk
from components.data.images import Preprocessing, UnreadableImage, load_image
from export.inference import Classifier
from pipeline.engine.folder import RunFolder

_BATCH_SIZE = 32
_DECODERS = min(os.cpu_count() or 1, 8)  # each holds a whole photograph
_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@－＝＋＠].", re.DOTALL)
_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


class _Model:
    """An ONNX file with the class names and the preprocessing that export stored in it."""

    def __init__(self, path: Path) -> None:
        places = (path, path / "model.onnx", path / "export" / "model.onnx")
        try:
            file = next(filter(Path.is_file, places), None)
            if file is None:
                raise InputError(
                    f"--model={path} holds no exported model. Give an export folder, an .onnx file, "
                    "or the folder of a run whose export stage has finished."
                )
            self._classifier = Classifier(file)
            if note := RunFolder(file.parent.parent).outdated(file.parent.name):
                warn(f"{file.parent}: {note}")
            stored = self._classifier.metadata
            self._classes = json.loads(stored["classes"])
            self._preprocessing = Preprocessing.from_dict(json.loads(stored["preprocessing"]))
        except KeyError:
            raise InputError(f"{file} has no class names. Give a file that the export stage wrote.") from None
        except (OSError, ValueError) as error:
            raise InputError(f"{str(error).rstrip('. ')}. Give --model an intact export.") from None

    def read(self, file: Path) -> np.ndarray | UnreadableImage:
        try:
            return self._preprocessing.center(load_image(file, self._preprocessing))
        except UnreadableImage as error:
            return error

    def classify(self, images: Sequence[np.ndarray]) -> list[tuple[str, float]]:
        probabilities = self._classifier(np.stack(images)) if images else ()
        return [(self._classes[row.argmax()], float(row.max())) for row in probabilities]


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    console.ready_streams()
    if {"-h", "-help", "--help", "--helpshort", "--helpfull"}.intersection(argv):
        console.show(__doc__.strip())
        return 0
    try:
        model, paths = _parse(argv)
        _predict(_Model(model), paths)
    except InputError as error:
        say(f"error: {error}")
        return error.status
    except KeyboardInterrupt:
        return 1
    except OSError as error:
        console.discard(sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # a reader such as `head` has all it wants
            say(f"error: The results cannot be written: {error.strerror}.")
            return 1
    return 0


def _parse(argv: list[str]) -> tuple[Path, list[Path]]:
    registry = flags.FlagValues()
    model = flags.DEFINE_string("model", None, "The exported model.", flag_values=registry)
    try:
        _, *paths = registry(["predict", *argv])
    except (flags.Error, UnicodeDecodeError) as error:
        raise InputError(f"{str(error).rstrip('. ')}. See --help.") from None
    if not model.value or not paths or not all(paths):
        raise InputError("Give a model and images, as in: --model=runs/field/export photos/ one.jpg")
    return Path(model.value).expanduser(), [Path(path) for path in paths]


def _predict(model: _Model, paths: list[Path]) -> None:
    files, named, classified, failed = _files(paths), set(paths), 0, 0
    _print_row("path", "label", "probability")
    with ThreadPoolExecutor(_DECODERS) as pool:
        while batch := list(itertools.islice(files, _BATCH_SIZE)):
            readable, images = [], []
            for file, image in zip(batch, pool.map(model.read, batch), strict=True):
                if isinstance(image, UnreadableImage):
                    warn(printable(f"skipped {file}: {image}"))
                    failed += file in named
                else:
                    readable.append(str(file))
                    images.append(image)
            for path, (label, probability) in zip(readable, model.classify(images), strict=True):
                # With "./" in front, a path is no formula and still opens.
                _print_row(_as_text(path, "./"), _as_text(label, "'"), f"{probability:.6f}")
            classified += len(images)
            sys.stdout.flush()
    sys.stdout.flush()
    if failed:
        raise InputError(f"{failed} of the named files could not be read. Mend them or leave them out.")
    if not classified:
        raise InputError("No image was found. Give image files, or folders that hold some.")


def _files(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        yield from walk(path) if os.path.isdir(path) else [path]  # noqa: PTH112 (Path.is_dir may raise)


def _as_text(name: str, guard: str) -> str:
    """Puts `guard` before what a spreadsheet would run as a formula. Numbers such as -1 are left alone."""
    return guard + name if _FORMULA.match(name) and not _NUMBER.fullmatch(name) else name


def _print_row(*cells: str) -> None:
    # Spreadsheets may also split at these, which would let a formula start in the middle of a name.
    splits = re.search(r"[;\t\r]", "".join(cells))
    dialect = "unix" if splits else "excel"  # the first quotes every cell
    csv.writer(sys.stdout, dialect, lineterminator="\n").writerow(cells)


if __name__ == "__main__":
    sys.exit(main())
