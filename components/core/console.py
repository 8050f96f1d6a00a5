"""Results on standard output; messages and progress bars on standard error.

Work goes on, and keeps its exit status, when nobody reads either.
"""

import io
import os
import sys
from collections.abc import Iterable
from typing import Any, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
WATCHED = "ADAPTNAS_WATCHED"  # set where standard error is a pipe that someone watches


class _Stream:
    """`sys.stdout` or `sys.stderr`, which falls silent once its reader has left."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, key: str) -> Any:
        return getattr(getattr(sys, self._name), key)

    def write(self, text: str) -> None:
        stream = getattr(sys, self._name)
        try:
            stream.write(text)
            stream.flush()
        except OSError as error:
            discard(stream.fileno())
            if not isinstance(error, BrokenPipeError):
                raise


_OUT, _ERR = _Stream("stdout"), _Stream("stderr")


def ready_streams() -> None:
    """Gives a closed stream the null device, and results an encoding that holds any name."""
    for number, name in ((1, "stdout"), (2, "stderr")):
        if getattr(sys, name) is None:
            discard(number)
            setattr(sys, name, os.fdopen(number, "w", errors="backslashreplace", closefd=False))
    if isinstance(sys.stdout, io.TextIOWrapper):  # names that are not UTF-8 go out as the bytes they were
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")


def discard(descriptor: int) -> None:
    """Sends all further output to the null device, or the flush at exit would fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def show(result: str) -> None:
    _OUT.write(result + "\n")


def say(message: str) -> None:
    tqdm.write(message, file=_ERR)


def warn(message: str) -> None:
    say(f"warning: {message}")


def progress(title: str, total: int | None, unit: str, done: int = 0) -> tqdm:
    """A bar with the time left. In a log file it is redrawn only twice a minute."""
    seconds = 0.2 if sys.stderr.isatty() else 1 if WATCHED in os.environ else 30
    return tqdm(
        desc=title,
        total=total,
        initial=done,
        unit=unit,
        file=_ERR,
        mininterval=seconds,
        maxinterval=max(seconds, 10),
        dynamic_ncols=True,
        delay=seconds,
        leave=False,
    )


def status(text: str) -> tqdm:
    """A line that stands on a terminal while something runs, and leaves no trace."""
    return tqdm(desc=text, bar_format="{desc}", file=_ERR, leave=False, disable=not sys.stderr.isatty())


def counted(items: Iterable[Item], title: str) -> Iterable[Item]:
    """Shows how far a pass has come, once it takes more than a moment."""
    seconds = 0.2 if sys.stderr.isatty() else 5
    return tqdm(items, desc=title, unit=" files", file=_ERR, delay=2, mininterval=seconds, leave=False)
