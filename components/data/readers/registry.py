"""Finds the reader for a data flag's value.

A reader is a module with `read(location) -> Listing`. Unless its data is one file, `identify(location,
digest_of)` yields whatever tells that from any other. Its faults are `InputError`s that do not name the flag.
"""

import contextlib
import importlib
from collections.abc import Callable, Iterator
from types import ModuleType

from components.core.errors import InputError
from components.data.readers import folders, manifests
from components.data.readers.listing import Location

# The first row that accepts a location names its module.
READERS: dict[str, Callable[[Location], bool]] = {
    "builtin": lambda location: location.name.startswith("builtin:"),
    "tfds": lambda location: location.name.startswith("tfds:"),
    "folders": lambda location: location.path.is_dir(),
    "npz": lambda location: _is_file(location, ".npz"),
    "parquet": lambda location: _is_file(location, ".parquet"),
    "archives": lambda location: _is_file(location, *folders.ARCHIVES),
    "manifests": lambda location: _is_file(location, *manifests.SUFFIXES),
}


@contextlib.contextmanager
def reader_for(flag: str | None, location: Location) -> Iterator[ModuleType]:
    """Yields the reader. An `InputError` raised meanwhile gains the flag and its value."""
    given = f"--{flag.rstrip('_0123456789')}={location.name}" if flag else location.name
    try:
        yield _find(location)
    except InputError as error:
        raise InputError(f"{given}: {error}") from None
    except PermissionError as error:
        raise InputError(f"{given}: no permission for {error.filename}.") from None


def accepts(location: Location) -> bool:
    return any(test(location) for test in READERS.values())


def _find(location: Location) -> ModuleType:
    for module, test in READERS.items():
        if test(location):
            return importlib.import_module(f"components.data.readers.{module}")
    cause = (
        "this kind of file cannot be read" if location.path.exists() else "there is no such file or folder"
    )
    raise InputError(
        f"{cause}. Give a folder, a .zip or .tar archive, a .csv or .jsonl manifest (save a spreadsheet as "
        "CSV), a .parquet or .npz file, builtin:NAME or tfds:NAME."
    )


def _is_file(location: Location, *suffixes: str) -> bool:
    return location.path.name.lower().endswith(suffixes) and location.path.is_file()
