"""Figures, names and tables as messages and pages show them."""

import re
import sys
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

_NONE = "–"
_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@－＝＋＠].", re.DOTALL)
_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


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


def size(count: int) -> str:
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


def as_cell(name: str, guard: str) -> str:
    """Puts `guard` before what a spreadsheet would run as a formula. Numbers such as -1 are left alone."""
    return guard + name if _FORMULA.match(name) and not _NUMBER.fullmatch(name) else name


def some(names: Sequence[str], spell: Callable[[str], str] = printable, most: int = 12) -> str:
    """The first names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(spell, names[:most])) + more


def quoted(names: Collection[str]) -> str:
    return some(list(names), repr, 10)


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
