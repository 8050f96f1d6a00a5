"""Messages and progress bars. They go to standard error, which leaves standard output to results."""

import sys

from tqdm import tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def warn(message: str) -> None:
    say(f"warning: {message}")


def progress(title: str, total: int | None, unit: str, done: int = 0) -> tqdm:
    """A bar with the time left. In a log file it is redrawn only twice a minute."""
    seconds = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        desc=title,
        total=total,
        initial=done,
        unit=unit,
        file=sys.stderr,
        mininterval=seconds,
        maxinterval=max(seconds, 10),
        dynamic_ncols=True,
    )
