"""Renders self-contained pages. Every value is escaped, so names from users stay text."""

from pathlib import Path, PurePath
from typing import Any

import jinja2

from components.core.files import write_text
from components.core.sizes import spelled
from components.core.text import as_typed, duration, number, percent, size

TEMPLATES = Path(__file__).parent / "templates"


def write_page(path: Path, template: Path, **values: Any) -> None:
    write_text(path, render(template, **values))


def render(template: Path, **values: Any) -> str:
    """`template` extends "base.html" and fills its blocks `title` and `body`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, number=number, size=size, duration=duration)
    environment.filters.update(short=short, below=below, px=spelled)
    return as_typed(environment.get_template(template.name).render(values))


def below(path: str, root: str | None) -> str:
    """A picture's name for its caption, with the folders that tell it from the others below `root`."""
    return short(path) if root is None else path.removeprefix(root)


def short(name: str) -> str:
    """A data set's name for a heading: of a path, its last part."""
    return PurePath(name).name or name
