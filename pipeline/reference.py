"""Prints the flag reference: `python -m pipeline.reference > docs/flags.md`."""

import inspect
from collections.abc import Iterator

from components.core.options import Option
from pipeline import evaluate, label, predict, reproduce, run, serve, versions
from pipeline.compare.command import CompareOptions
from pipeline.engine import flags, stages
from pipeline.presets import PRESETS, default_presets

_INTRODUCTION = """\
# Flags

Generated from the options by `python -m pipeline.reference > docs/flags.md`.

`run` takes the flags of every section up to `shared`. `compare` takes those too, with its own in place of
those of the section `run`. The defaults are those of the [preset](#presets) `demo` without data, and of
`quick` with yours. Another preset replaces some, and a flag overrides any.
An empty value, as in `--min_accuracy=`, unsets an option."""


def markdown() -> str:
    return "\n\n".join(_blocks()) + "\n"


def _blocks() -> Iterator[str]:
    yield _INTRODUCTION
    sections: flags.Sections = {**run.sections(), "compare": [CompareOptions], **reproduce.SECTIONS}
    for command in (predict, serve, evaluate, label, versions):
        sections = {**sections, **command.SECTIONS}
    for title, groups in sections.items():
        yield f"## {title}"
        presets = default_presets() if title in run.sections() else None
        for group in groups:
            yield inspect.cleandoc(group.__doc__ or "").split("\n\n")[0]
            rows = [_row(each, presets) for each in flags.options_in([group])]
            yield _table(["flag", "default", "values", "meaning"], rows)
    yield "## Presets"
    names = dict.fromkeys(flag for values in PRESETS.values() for flag in values)
    known = stages.options()
    rows = [
        [f"`--{flag}`", *(_code(values.get(flag, known[flag].default)) for values in PRESETS.values())]
        for flag in sorted(names)
    ]
    yield _table(["flag", *PRESETS], rows)


def _row(option: Option, presets: flags.Presets) -> list[str]:
    return [f"`--{option.flag}`", flags.default_text(option, presets, _code), option.allowed, option.help]


def _code(value: object) -> str:
    return "" if value is None else f"`{flags.spell(value)}`"


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


if __name__ == "__main__":
    print(markdown(), end="")
