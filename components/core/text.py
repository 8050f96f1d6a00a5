"""Figures, names and tables as messages and pages show them."""

import re
import shlex
import sys
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

_NONE = "–"


def percent(share: float | None) -> str:
    if share is None:
        return _NONE
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def number(value: Any) -> str:
    """Whole numbers in full, others to three digits, anything else as it is."""
    if value is None:
        return _NONE
    if type(value) not in (int, float):
        return str(value)
    return f"{value:,.0f}" if type(value) is int or abs(value) >= 100 else f"{value:.3g}"


def size(count: float) -> str:
    if count >= 1e9:
        return f"{count / 1e9:,.1f} GB"
    if count >= 1e6:
        return f"{count / 1e6:.1f} MB"
    return f"{count / 1e3:.0f} kB" if count >= 1e3 else f"{count} bytes"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return _NONE
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def printable(text: str) -> str:
    """Keeps the control characters in a file's name from acting on the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def as_typed(text: str) -> str:
    """Spells the commands in `text` for this installation. Stored files keep the checkout's spelling."""
    installed = Path(__file__).parents[2].name.endswith("-packages") or Path(sys.argv[0]).stem == "adaptnas"
    return text.replace("python -m pipeline.", "adaptnas ") if installed else text


def command(module: str, *words: str) -> str:
    """One of ours, for this system's shell."""
    return " ".join(
        map(
            _for_windows if sys.platform == "win32" else shlex.quote,
            ["python", "-m", f"pipeline.{module}", *words],
        )
    )


def _for_windows(word: str) -> str:
    """Double quotes suit cmd and PowerShell alike. What either would expand in them is for PowerShell."""
    if re.search(r'[$`%!"“”„]|\\$', word):
        return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"
    return word if re.fullmatch(r"-m|\w[\w.]*|--\w+=\w*", word) else f'"{word}"'


def some(names: Sequence[str], spell: Callable[[str], str] = printable, most: int = 12) -> str:
    """The first names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(spell, names[:most])) + more


def quoted(names: Collection[str]) -> str:
    return some(list(names), repr, 10)


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
