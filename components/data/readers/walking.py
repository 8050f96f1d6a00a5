"""Lists the files below a folder, as an export's own script does."""

from collections.abc import Iterator
from pathlib import Path

from components.core.errors import InputError
from export import standalone


def walk(folder: Path) -> Iterator[Path]:
    try:
        yield from standalone.walk(Path(folder))
    except standalone.TooDeep as error:
        raise InputError(str(error)) from None
