"""What a stage's result is, apart from timings, paths and the bytes of its files."""

import io
import itertools
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from components.core.files import file_digest, read_json, read_progress
from components.data.store import DOMAINS
from pipeline.engine import stages

Values = Iterator[tuple[str, Any]]
_DECISIVE = ("architecture.json", "genotype.json", "rivals.json")


def first_difference(name: str, one: Path, other: Path) -> str | None:
    """Compares two copies of a stage bit for bit, and names the first value that differs."""
    read = _READERS.get(name, _all_but_the_summary)
    pairs = itertools.zip_longest(read(one), read(other))
    return next(((own or others)[0] for own, others in pairs if own != others), None)


def _choice(folder: Path) -> Values:
    choice = read_json(folder / "choice.json")
    scores = {row["id"]: row["score"] for row in choice.get("frontier", ())}  # the rows also hold timings
    return ((f"choice.json: {key}", value) for key, value in sorted((choice | {"frontier": scores}).items()))


def _all_but_the_summary(folder: Path) -> Values:
    """The rest of a summary is timings and remarks."""
    summary = read_progress(folder / "summary.json") or {}
    yield from ((f"summary.json: {key}", summary.get(key)) for key in ("classes", "used"))
    for path in sorted([*folder.rglob("*.npy"), *filter(Path.exists, map(folder.joinpath, _DECISIVE))]):
        yield path.relative_to(folder).as_posix(), file_digest(path)


def _weights(folder: Path) -> Values:
    import h5py

    with zipfile.ZipFile(folder / "model.keras") as archive:
        weights = io.BytesIO(archive.read("model.weights.h5"))
    with h5py.File(weights) as file:
        names: list[str] = []
        file.visit(names.append)
        for name in names:
            if isinstance(file[name], h5py.Dataset):
                yield f"model.keras: {name}", np.asarray(file[name]).tobytes()


def _scores(folder: Path) -> Values:
    metrics = read_json(folder / "metrics.json")
    for domain, key in itertools.product(DOMAINS, ("accuracy", "confusion")):
        yield f"the {domain}'s {key}", metrics[domain].get(key)


def _outputs(folder: Path) -> Values:
    yield "labels.txt", (folder / "labels.txt").read_bytes()
    with np.load(folder / "reference.npz") as reference:
        for key in sorted(reference):
            yield f"reference.npz: {key}", reference[key].tobytes()


_READERS: dict[str, Callable[[Path], Values]] = {
    "tune": _choice,
    "retrain": _weights,
    "evaluate": _scores,
    "export": _outputs,
}
COMPARED = tuple(name for name in stages.NAMES if name != "report")
