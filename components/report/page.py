"""Renders self-contained pages. Every value is escaped, so names from users stay text."""

from pathlib import Path, PurePath
from typing import Any

import jinja2

from components.files import write_text

TEMPLATES = Path(__file__).parent / "templates"
_NONE = "–"


def write_page(path: Path, template: Path, **values: Any) -> None:
    """Renders `template`, which extends "base.html" and fills its blocks `title` and `body`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, number=number, size=size, duration=duration, short=short)
    write_text(path, environment.get_template(template.name).render(values))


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
    return f"{count / 1e6:.1f} MB" if count >= 1e6 else f"{count / 1e3:.0f} kB"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return _NONE
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def short(name: str) -> str:
    """A data set's name for a heading: of a path, its last part."""
    return PurePath(name).name or name
