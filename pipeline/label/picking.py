"""Chooses among a run's unlabeled target images. Hidden labels have no say."""

import contextlib
import dataclasses
from collections.abc import Sequence

import numpy as np

from components.assessment.picks import doubtful_and_varied
from components.core import console
from components.core.errors import InputError
from components.core.files import read_progress
from components.core.randomness import generator
from components.data.label_rounds import Finder, Row
from components.data.store import NO_LABEL, Dataset, Subset
from components.data.teacher import Teacher
from export.inference import Inspector
from pipeline.engine.folder import RunFolder
from pipeline.engine.shipped import Shipped, read_export

_MOST_CANDIDATES = 20_000  # stored rows are in no order
_BATCH, _FEWEST_VALIDATION = 64, 50


@dataclasses.dataclass(frozen=True)
class Pick:
    row: int
    purpose: str
    suggestion: str | None = None


def pick(
    folder: RunFolder, count: int, test_count: int, seed: int, threads: int | None, kept: Sequence[Row] = ()
) -> list[Pick]:
    """None of the images that the `kept` rows, or any table that the run holds, have a label for."""
    data = Dataset(folder.path / "ingest")
    taken = _taken(folder, data, kept)

    def unlabeled(split: str) -> Subset:
        subset = data.subset("target", split)
        return subset[(subset.labels == NO_LABEL) & ~taken[subset.rows]]

    rng, train = generator(seed, "label/test"), unlabeled("train")[:_MOST_CANDIDATES]
    # Validation images have had a say in the choice of network, so they come last. The temperature and the
    # check of drift need some of them.
    spare = unlabeled("validation")[: max(0, len(data.subset("target", "validation")) - _FEWEST_VALIDATION)]
    held_out = np.concatenate([rng.permutation(each.rows) for each in (unlabeled("test"), spare)])
    for flag, wanted, there, kind in (
        ("count", count, len(train), "training"),
        ("test_count", test_count, len(held_out), "held-out"),
    ):
        if wanted > there:
            console.warn(f"--{flag} is {wanted:,}, but the target can spare only {there:,} {kind} images.")
    picks = []
    if count := min(count, len(train)):
        features, probabilities, classes = _opinions(folder, train, threads)
        chosen = doubtful_and_varied(features, probabilities, count, seed)
        picks = [Pick(int(train.rows[at]), "train", classes[probabilities[at].argmax()]) for at in chosen]
    return picks + [Pick(int(row), "test") for row in held_out[:test_count]]


def _taken(folder: RunFolder, data: Dataset, kept: Sequence[Row]) -> np.ndarray:
    saved, finder = folder.saved(), Finder(data.paths("target"))
    tables = (read_progress(folder.pictures_of(name)) or {} for name in (saved.tables if saved else ()))
    names = {row.picture for row in kept}.union(*(each for table in tables for each in table.values()))
    taken = np.array([each.hex() in names for each in data.ids("target").tolist()])
    for row in (each for each in kept if not each.picture):
        with contextlib.suppress(InputError):
            taken[finder.find(row)] = True
    return taken


def _opinions(
    folder: RunFolder, images: Subset, threads: int | None
) -> tuple[np.ndarray, np.ndarray, Sequence[str]]:
    """Features, probabilities and their classes: the teacher's, as a model learns from it, or its own."""
    if folder.in_place("teach") and (teacher := Teacher.among({"teach": folder.path / "teach"})):
        classes = teacher.summary["classes"]
        embeddings = teacher.embeddings(next(filter(teacher.saw_all, teacher.members)))
        return embeddings["target"][images.rows], teacher.soft_labels(images.rows, classes), classes
    model = Shipped(read_export(str(folder.path)), threads, Inspector)
    assert isinstance(model.classifier, Inspector)
    size, data = model.classifier.image_shape[0], Dataset(folder.path / "ingest")
    if size not in data.sizes and not (data.for_pretrained and size < max(data.sizes)):
        raise InputError(
            f"The export in {folder.path} is of other images than the run holds. Finish the run first."
        )
    sized, parts = data.at(size).everything("target")[images.rows], []
    with console.progress("looking at the target", len(sized), " images") as bar:
        for start in range(0, len(sized), _BATCH):
            parts.append(model.classifier.inspect(sized.take(slice(start, start + _BATCH), size)))
            bar.update(len(parts[-1][0]))
    probabilities, features = map(np.concatenate, zip(*parts, strict=True))
    return features, probabilities, model.classes
