"""What a stage's result is, apart from timings, paths and the bytes of its files."""

import io
import itertools
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from components.core.files import read_json
from components.data.store import DOMAINS
from pipeline.engine import stages
from pipeline.engine.manifest import Manifest

Values = Iterator[tuple[str, Any]]

_CHUNK = 2**24


def first_difference(name: str, one: Path, other: Path) -> str | None:
    """Compares two copies of a stage bit for bit, and names the first value that differs."""
    read = _READERS.get(name, _all_but_the_summary)
    for (key, value), (other_key, other_value) in itertools.zip_longest(
        read(one), read(other), fillvalue=("", None)
    ):
        if key != other_key or not _same(value, other_value):
            return key or other_key
    return None


def _same(one: Any, other: Any) -> bool:
    if not isinstance(one, np.ndarray):
        return one == other
    if (one.shape, one.dtype) != (other.shape, other.dtype):
        return False
    one, other = one.reshape(-1), other.reshape(-1)
    return all(
        one[at : at + _CHUNK].tobytes() == other[at : at + _CHUNK].tobytes()
        for at in range(0, one.size, _CHUNK)
    )


def _json(file: str) -> Callable[[Path], Values]:
    return lambda folder: (
        (f"{file}: {key}", value) for key, value in sorted(read_json(folder / file).items())
    )


def _choice(folder: Path) -> Values:
    choice = read_json(folder / "choice.json")
    scores = {row["id"]: row["score"] for row in choice.get("frontier", ())}  # the rows also hold timings
    return ((f"choice.json: {key}", value) for key, value in sorted((choice | {"frontier": scores}).items()))


def _data(folder: Path) -> Values:
    yield "the class names", read_json(folder / "summary.json")["classes"]
    yield from _arrays(folder)


def _teaching(folder: Path) -> Values:
    yield "whether a pretrained network is used", read_json(folder / "summary.json")["used"]
    yield from _arrays(folder)


def _arrays(folder: Path) -> Values:
    for path in sorted(folder.rglob("*.npy")):
        yield path.relative_to(folder).as_posix(), np.load(path, mmap_mode="r")


def _all_but_the_summary(folder: Path) -> Values:
    for path in sorted(folder.glob("*.json")):
        if path.name not in ("summary.json", Manifest.FILE):
            yield path.name, read_json(path)
    yield from _arrays(folder)


def _weights(folder: Path) -> Values:
    import h5py

    with zipfile.ZipFile(folder / "model.keras") as archive:
        weights = io.BytesIO(archive.read("model.weights.h5"))
    with h5py.File(weights) as file:
        names: list[str] = []
        file.visit(names.append)
        for name in names:
            if isinstance(file[name], h5py.Dataset):
                yield f"model.keras: {name}", np.asarray(file[name])


def _scores(folder: Path) -> Values:
    metrics = read_json(folder / "metrics.json")
    for domain, key in itertools.product(DOMAINS, ("accuracy", "confusion")):
        yield f"the {domain}'s {key}", metrics[domain].get(key)


def _outputs(folder: Path) -> Values:
    yield "labels.txt", (folder / "labels.txt").read_bytes()
    with np.load(folder / "reference.npz") as reference:
        for key in sorted(reference):
            yield f"reference.npz: {key}", reference[key]


_READERS: dict[str, Callable[[Path], Values]] = {
    "ingest": _data,
    "teach": _teaching,
    "search": _json("architecture.json"),
    "tune": _choice,
    "retrain": _weights,
    "evaluate": _scores,
    "export": _outputs,
}
COMPARED = tuple(name for name in stages.NAMES if name != "report")
