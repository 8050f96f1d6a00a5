"""`pipeline.run` in a process of its own, which ends when its parent does."""

import contextlib
import json
import os
import site
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from pipeline.engine import flags, versions
from pipeline.engine.folder import RunFolder
from pipeline.engine.versions import Version

MODULE = "pipeline.run"
_IS_CHILD, _REPRODUCES = "ADAPTNAS_CHILD", "ADAPTNAS_REPRODUCES"
NEWS = "ADAPTNAS_NEWS"  # names a file for `tell_parent`


@contextlib.contextmanager
def start(
    values: Mapping[str, Any],
    log: IO[bytes] | int | None = None,
    variables: Mapping[str, str] | None = None,
    reproduces: Version | None = None,
    module: str | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    """Starts a command with these flags. Leaving the block stops it, if it still runs."""
    environment = {**os.environ, **(variables or {}), _IS_CHILD: "1"}
    environment.pop("TF_CONFIG", None)
    if reproduces:
        environment[_REPRODUCES] = f"{reproduces.number} {reproduces.folder.path}"
    root = str(Path(__file__).parents[2])
    if root not in site.getsitepackages():
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, (root, environment.get("PYTHONPATH"))))
    # -P keeps the working folder, which may have a `models/` of its own, off the import path.
    command = [sys.executable, "-P", "-m", module or MODULE, *flags.arguments(values)]
    streams = {
        "stdin": subprocess.PIPE,
        "stdout": log or subprocess.DEVNULL,
        "stderr": log and subprocess.STDOUT,
    }
    # In a session of its own, so that Ctrl-C reaches the parent alone and is reported once.
    with subprocess.Popen(command, env=environment, start_new_session=True, **streams) as process:  # type: ignore[call-overload]
        yield process


def reproduced() -> Version | None:
    """What `start` was given. No flag says it, since a repetition skips the gates that read a clock."""
    number, _, path = os.environ.get(_REPRODUCES, "").partition(" ")
    return versions.of(RunFolder(Path(path)))[int(number)] if number else None


def tell_parent(**news: str) -> None:
    """Adds a line of JSON to the file that the parent has named, if any."""
    if NEWS in os.environ:
        with Path(os.environ[NEWS]).open("a") as file:
            file.write(json.dumps(news) + "\n")


def end_with_parent() -> None:
    """In a process that `start` made, watches standard input, which closes when the parent lets go."""

    def watch(pipe: int) -> None:
        os.read(pipe, 1)
        os._exit(1)  # a run may be cut off at any moment

    if os.environ.pop(_IS_CHILD, None):
        # On Windows, loading SciPy waits for any read of standard input, so the pipe moves elsewhere.
        pipe = os.dup(0)
        with Path(os.devnull).open("rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        threading.Thread(target=watch, args=[pipe], daemon=True).start()
