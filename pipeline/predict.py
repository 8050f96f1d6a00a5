"""Classifies image files with an exported model, and prints CSV: path,label,probability.

    python -m pipeline.predict --model=runs/field/export photos/ one.jpg

It takes image files, folders, and any other data that `run` takes, whose labels it ignores.
For boxes, it classifies each, and adds the columns x,y,width,height.
The label is empty for an image that is unlike those that the model was made for.
A file that cannot be read is reported on standard error, and the rest
go on. The exit status is 2 if that file was named on the command line, or if no image was classified.
"""

import dataclasses
import itertools
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from components.core import console
from components.core.console import warn
from components.core.errors import InputError, RunError
from components.core.options import option
from components.core.text import printable
from components.data.decoding import crops
from components.data.decoding.errors import UnreadableImage
from components.data.decoding.images import SUFFIXES
from components.data.readers import folders, parquet, registry
from components.data.readers.listing import Entry, Listing, Location
from components.data.readers.walking import walk
from export.standalone import as_cell, fault, print_row
from pipeline.engine import entry, flags
from pipeline.engine.heat_maps import HeatMaps
from pipeline.engine.shipped import AnswerOptions, ModelOptions, Shipped, read_export


class PredictOptions(AnswerOptions, ModelOptions):
    """The model, and what is printed of its answers."""

    explain: str | None = option(
        None, "A folder, for each image with a heat map of what spoke for its answer."
    )


SECTIONS: flags.Sections = {"predict": [PredictOptions]}


@entry.command
def main(argv: list[str] | None = None) -> None:
    given, paths = flags.parse_with_arguments(argv, SECTIONS, __doc__)
    options = PredictOptions.from_flags(given)
    if not options.model or not paths or not all(paths):
        raise InputError("Give a model and images, as in: --model=runs/field/export photos/ one.jpg")
    model = Shipped(files := read_export(options.model), options.threads)
    folder = options.explain and Path(options.explain).expanduser()
    maps = HeatMaps(folder, paths, files, model.threads) if folder else None
    try:
        with tempfile.TemporaryDirectory(prefix="adaptnas-") as scratch:
            _predict(model, list(map(Path, paths)), options, Path(scratch), maps)
    except OSError as error:
        console.discard(sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # a reader such as `head` has all it wants
            raise RunError(f"The results cannot be written: {error.strerror}.") from None


def _predict(
    model: Shipped, paths: list[Path], options: PredictOptions, scratch: Path, maps: HeatMaps | None
) -> None:
    failed, classified = list[str](), 0

    def skip(each: Entry, reason: str) -> None:
        why = printable(f"{each.path}: {reason}")
        warn(f"skipped {why}")
        if each.expected:
            failed.append(why)

    def decided(images: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
        (probabilities,), (label,) = model.classifier.decide(images)
        return images[0], probabilities, int(label)

    first = list(itertools.islice(entries := _entries(paths, options, scratch), 1))
    boxed = any(crops.parsed(each.path)[1] for each in first)
    print_row("path", *model.answer(np.zeros(len(model.classes)), 0, options), *crops.COLUMNS * boxed)
    for batch in model.batches(decided, itertools.chain(first, entries), lambda each: each, skip):
        for file, (image, probabilities, label) in batch:
            answer = model.answer(probabilities, label, options).values()
            cells = (f"{x:.6f}" if isinstance(x, float) else as_cell(x or "", "'") for x in answer)
            path, box = crops.parsed(file.path) if boxed else (file.path, None)
            # With "./" in front, a path is no formula and still opens.
            print_row(as_cell(path, "./"), *cells, *(crops.cells(box) if box else [""] * 4 * boxed))
            if maps:
                maps.write(file.path, image, label)
        classified += len(batch)
        sys.stdout.flush()
    sys.stdout.flush()
    if found := fault(failed, classified):
        raise InputError(found)


def _entries(paths: list[Path], options: PredictOptions, scratch: Path) -> Iterator[Entry]:
    """Only what the user named is `expected`."""
    named = {str(path.absolute()) for path in paths}
    for path in paths:
        is_folder = os.path.isdir(path)  # noqa: PTH112 (Path.is_dir may raise)
        if path.name.lower().endswith(SUFFIXES) and not is_folder:
            yield Entry(str(path), path)
            continue
        location = options.location(str(path), Path(tempfile.mkdtemp(dir=scratch)))
        location = dataclasses.replace(location, labeled=False)
        below = console.counted(walk(path), "listing") if is_folder else ()
        files = [each.relative_to(path).as_posix() for each in below]
        shards = parquet.shards_among(path, files, sum(x.lower().endswith(SUFFIXES) for x in files))
        if not is_folder or shards:
            yield from _data_set(location, named)
        elif isinstance(found := folders.boxed(location, files), Listing):
            yield from _listed(path, found, named)
        else:
            _pass_on(path, found)
            yield from (Entry(str(path / file), path / file, expected=False) for file in files)


def _data_set(location: Location, named: set[str]) -> Iterator[Entry]:
    path = Path(location.name)
    try:
        if not registry.accepts(location):
            yield Entry(str(path), path)
            return
        with registry.reader_for(None, location) as reader:
            yield from _listed(path, reader.read(location), named)
    except (InputError, PermissionError) as error:
        yield Entry(str(path), UnreadableImage(str(error).removeprefix(f"{path}: ")))


def _listed(path: Path, listing: Listing, named: set[str]) -> Iterator[Entry]:
    _pass_on(path, [text for text in listing.warnings if "box" in text])
    for each in listing.entries():
        if each.path not in named:  # as with `photos/*`, where a manifest lies among its images
            yield dataclasses.replace(each, expected=False)


def _pass_on(path: Path, warnings: Sequence[str]) -> None:
    for text in warnings:
        warn(printable(f"{path}: {text}"))


if __name__ == "__main__":
    sys.exit(main())
