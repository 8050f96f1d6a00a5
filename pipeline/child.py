"""`pipeline.run` in a process of its own, which ends when its parent does."""

import contextlib
import os
import site
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from pipeline import flags, run

MODULE = "pipeline.child"


@contextlib.contextmanager
def start(
    values: Mapping[str, Any], log: IO[bytes] | None = None, variables: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Starts a run with these flags. Leaving the block stops it, if it still runs."""
    environment = {**os.environ, **(variables or {})}
    environment.pop("TF_CONFIG", None)
    root = str(Path(__file__).parents[1])
    if root not in site.getsitepackages():
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, (root, environment.get("PYTHONPATH"))))
    # -P keeps the working folder, which may have a `models/` of its own, off the import path.
    command = [sys.executable, "-P", "-m", MODULE, *flags.arguments(values)]
    streams = {"stdin": subprocess.PIPE, "stdout": log or subprocess.DEVNULL, "stderr": log}
    # In a session of its own, so that Ctrl-C reaches the parent alone and is reported once.
    with subprocess.Popen(command, env=environment, start_new_session=True, **streams) as process:  # type: ignore[call-overload]
        yield process


def main() -> int:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    return run.main()


def _end_with_parent() -> None:
    """Standard input closes when the parent closes it or dies. A run may be cut off at any moment."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    sys.exit(main())
