"""A training's whole state in one file, which is replaced only by a complete successor."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from components.core.errors import RunError
from components.core.files import atomic_write
from components.training.history import History

NAME = "checkpoint.npz"


def save(folder: Path, variables: Sequence[tf.Variable], history: History) -> None:
    with atomic_write(folder / NAME) as file:
        text = np.frombuffer(history.to_json().encode(), np.uint8)
        np.savez(file, *(variable.numpy() for variable in variables), history=text)


def restore(folder: Path, variables: Sequence[tf.Variable]) -> History:
    """Loads the folder's checkpoint into the variables; without one, the history is empty."""
    path = folder / NAME
    if not path.exists():
        return History()
    try:
        with np.load(path) as saved:
            if len(saved) != len(variables) + 1:
                raise ValueError(f"it holds {len(saved) - 1} arrays, not {len(variables)}")
            for index, variable in enumerate(variables):
                variable.assign(saved[f"arr_{index}"])
            return History.from_json(saved["history"].tobytes().decode())
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
        raise RunError(f"{path} is damaged ({error}). Remove it to start this stage again.") from error
