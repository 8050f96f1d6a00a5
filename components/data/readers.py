"""Finds the reader for a data flag's value.

A reader is a module with two functions: `read(request) -> Listing`, and `identify(request, digest_of)`, which
yields whatever tells this data from any other. It reports faults as `InputError`, without naming the flag.
"""

import contextlib
import importlib
from collections.abc import Callable, Iterator
from types import ModuleType

from components.data.listing import Request
from components.errors import InputError

# The first row that accepts a request names its module.
READERS: dict[str, Callable[[Request], bool]] = {
    "builtin": lambda request: request.name.startswith("builtin:"),
    "tfds": lambda request: request.name.startswith("tfds:"),
    "folders": lambda request: request.path.is_dir(),
    "npz": lambda request: _is_file(request, ".npz"),
    "manifests": lambda request: _is_file(request, ".csv", ".tsv", ".txt"),
}


@contextlib.contextmanager
def reader_for(flag: str, request: Request) -> Iterator[ModuleType]:
    """Yields the reader. An `InputError` raised meanwhile gains the flag and its value."""
    try:
        yield _find(request)
    except InputError as error:
        raise InputError(f"--{flag}={request.name}: {error}") from None
    except PermissionError as error:
        raise InputError(f"--{flag}={request.name}: no permission for {error.filename}.") from None


def _find(request: Request) -> ModuleType:
    for module, accepts in READERS.items():
        if accepts(request):
            return importlib.import_module(f"components.data.{module}")
    cause = "this kind of file cannot be read" if request.path.exists() else "there is no such file or folder"
    raise InputError(
        f"{cause}. Give a folder (unpack an archive), a .csv manifest (save a spreadsheet as CSV), an .npz "
        "file, builtin:NAME or tfds:NAME."
    )


def _is_file(request: Request, *suffixes: str) -> bool:
    return request.path.suffix.lower() in suffixes and request.path.is_file()
