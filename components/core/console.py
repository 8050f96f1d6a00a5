"""Results on standard output; messages and progress bars on standard error.

Work goes on, and keeps its exit status, when nobody reads either.
"""

import contextlib
import io
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from tqdm import tqdm

from components.core.text import as_typed

Item = TypeVar("Item")
WATCHED = "ADAPTNAS_WATCHED"  # set where standard error is a pipe that someone watches


class _Stream:
    """`sys.stdout` or `sys.stderr`, which falls silent once its reader has left."""

    def __init__(self, name: str) -> None:
        self._name, self.open_line = name, False

    def __getattr__(self, key: str) -> Any:
        return getattr(getattr(sys, self._name), key)

    def write(self, text: str) -> None:
        stream, ending = getattr(sys, self._name), "\n" * (self.open_line and bool(text))
        self.open_line &= not text
        try:
            stream.write(ending + as_typed(text))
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
    """A bar with the time left. In a log file it is redrawn only every other minute."""
    seconds = 0.2 if sys.stderr.isatty() else 1 if WATCHED in os.environ else 120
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


@contextlib.contextmanager
def line(title: str, start: str) -> Iterator[list[str]]:
    """One line for a piece of work: its `start`, and then what the block adds to the list."""
    ending, terminal = list[str](), sys.stderr.isatty()
    if terminal:  # progress bars come and go below it
        status = tqdm(desc=f"{title}: {start}", bar_format="{desc}", file=_ERR, leave=False)
    else:
        _ERR.write(f"{title}: {start}")
        _ERR.open_line = True
    try:
        yield ending
    finally:
        if terminal:
            status.close()
        if _ERR.open_line:
            _ERR.open_line = False
            _ERR.write("; ".join(["", *ending]) + "\n")
        elif ending or terminal:
            say(f"{title}: {'; '.join([start] * (terminal and start != 'running') + ending) or start}")


def counted(items: Iterable[Item], title: str) -> Iterable[Item]:
    """Shows how far a pass has come, once it takes more than a moment."""
    seconds = 0.2 if sys.stderr.isatty() else 5
    return tqdm(items, desc=title, unit=" files", file=_ERR, delay=2, mininterval=seconds, leave=False)
