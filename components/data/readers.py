"""Finds the reader for a data flag's value.

A reader is a module with two functions: `read(location) -> Listing`, and `identify(location, digest_of)`,
which yields whatever tells this data from any other. Its faults are `InputError`s that do not name the flag.
"""

import contextlib
import importlib
from collections.abc import Callable, Iterator
from types import ModuleType

from components.core.errors import InputError
from components.data.listing import Location

# The first row that accepts a location names its module.
READERS: dict[str, Callable[[Location], bool]] = {
    "builtin": lambda location: location.name.startswith("builtin:"),
    "tfds": lambda location: location.name.startswith("tfds:"),
    "folders": lambda location: location.path.is_dir(),
    "npz": lambda location: _is_file(location, ".npz"),
    "manifests": lambda location: _is_file(location, ".csv", ".tsv", ".txt"),
}


@contextlib.contextmanager
def reader_for(flag: str | None, location: Location) -> Iterator[ModuleType]:
    """Yields the reader. An `InputError` raised meanwhile gains the flag and its value."""
    given = f"--{flag}={location.name}" if flag else location.name
    try:
        yield _find(location)
    except InputError as error:
        raise InputError(f"{given}: {error}") from None
    except PermissionError as error:
        raise InputError(f"{given}: no permission for {error.filename}.") from None


def _find(location: Location) -> ModuleType:
    for module, accepts in READERS.items():
        if accepts(location):
            return importlib.import_module(f"components.data.{module}")
    cause = (
        "this kind of file cannot be read" if location.path.exists() else "there is no such file or folder"
    )
    raise InputError(
        f"{cause}. Give a folder (unpack an archive), a .csv manifest (save a spreadsheet as CSV), an .npz "
        "file, builtin:NAME or tfds:NAME."
    )


def _is_file(location: Location, *suffixes: str) -> bool:
    return location.path.suffix.lower() in suffixes and location.path.is_file()
