"""What the commands share: one message and an exit status for each failure that we can name."""

import errno
import functools
import os
import signal
import sys
import warnings
from collections.abc import Callable

from components.core import console, runtime
from components.core.console import say
from components.core.errors import GateError, InputError, RunError
from pipeline.engine import child

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_FORBIDDEN = (errno.EACCES, errno.EPERM, errno.EROFS)


def command(work: Callable[[list[str] | None], None]) -> Callable[..., int]:
    """Makes a `main(argv=None) -> exit status`. A failure we cannot name keeps its traceback."""

    @functools.wraps(work)
    def main(argv: list[str] | None = None) -> int:
        runtime.set_environment()
        console.ready_streams()
        handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            # A library's warning is for its programmers, who can ask for it with -W.
            with warnings.catch_warnings(action=None if sys.warnoptions else "ignore"):
                work(argv)
        except SystemExit as stop:
            return stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        except KeyboardInterrupt:
            say("Interrupted. A run keeps its finished work, and the same command resumes it.")
            return 1
        except Exception as error:
            if cause := _full_disk(error):
                _fail(f"The disk is full ({cause}). Free some space: the same command resumes.")
                return 1
            if isinstance(error, OSError) and error.errno in _FORBIDDEN and error.filename:
                _fail(f"Cannot use {error.filename}: {error.strerror}. Allow it, and repeat the command.")
                return InputError.status
            if not isinstance(error, RunError):
                raise
            _fail(str(error))
            return error.status
        finally:
            signal.signal(signal.SIGTERM, handler)
        return 0

    return main


def _fail(message: str) -> None:
    say(f"error: {message}")
    child.tell_parent(error=message)


def failure(status: int, message: str) -> RunError:
    """The error that passes another process's exit status on."""
    return {each.status: each for each in (InputError, GateError)}.get(status, RunError)(message)


def _full_disk(error: BaseException | None) -> str | None:
    """TensorFlow and HDF5 give a full disk only as text, and other libraries wrap it in their own errors."""
    while error is not None:
        for code in _DISK_FULL:
            if getattr(error, "errno", None) == code or os.strerror(code) in str(error):
                return os.strerror(code)
        error = error.__cause__ or error.__context__
    return None
