"""A training's whole state in one file. The one before is kept until the end, in case that is damaged."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import tensorflow as tf

from components.core import console
from components.core.files import atomic_write
from components.training.history import History

NAME, PREVIOUS = "checkpoint.npz", "checkpoint.previous.npz"


def save(folder: Path, variables: Sequence[tf.Variable], history: History) -> None:
    with atomic_write(folder / NAME) as file:
        text = np.frombuffer(msgspec.json.encode(history), np.uint8)
        np.savez(file, *(variable.numpy() for variable in variables), history=text)
        if (folder / NAME).exists():
            (folder / NAME).replace(folder / PREVIOUS)


def restore(folder: Path, variables: Sequence[tf.Variable]) -> History:
    """Loads the folder's last sound checkpoint into the variables; without one, the history is empty."""
    paths = [path for path in (folder / NAME, folder / PREVIOUS) if path.exists()]
    for path in paths:
        try:
            values, history = _read(path, variables)
        except (zipfile.BadZipFile, EOFError, KeyError, ValueError, NotImplementedError) as error:
            cure = "starts again" if path == paths[-1] else "goes on from the checkpoint before"
            console.warn(f"{path} is damaged ({error}), so the training {cure}.")
            continue
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
        return history
    return History()


def _read(path: Path, variables: Sequence[tf.Variable]) -> tuple[list[np.ndarray], History]:
    """All of it before any is used, so that a fault near the end leaves the variables as they were."""
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as saved:
        values = [saved[f"arr_{index}"] for index in range(len(saved) - 1)]
        if [value.shape for value in values] != [tuple(each.shape) for each in variables]:
            raise ValueError("its arrays do not fit the network")
        return values, msgspec.json.decode(saved["history"].tobytes(), type=History)


def discard(folder: Path) -> None:
    """Once the stage has written its result."""
    for name in (PREVIOUS, NAME):
        (folder / name).unlink(missing_ok=True)
