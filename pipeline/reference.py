"""Prints the flag reference: `python -m pipeline.reference > docs/flags.md`."""

from collections.abc import Iterator

from components.core.options import declared
from pipeline import evaluate, label, predict, reproduce, run, serve, versions
from pipeline.compare.command import CompareOptions
from pipeline.engine import flags
from pipeline.presets import PRESETS, default_presets

_INTRODUCTION = """\
# Flags

Generated from the options by `python -m pipeline.reference > docs/flags.md`.

`run` and `compare` take the flags of every section up to `shared`. In brackets are the allowed values and the
default. Defaults are those of the [preset](#presets) `demo` without data, and of `quick` with yours.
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
            yield "\n".join(f"- `--{x.flag}`{flags.facts(x, presets)}: {x.help}" for x in declared(group))
    yield "## Presets"
    for name, values in PRESETS.items():
        yield f"**{name}**: `{' '.join(flags.arguments(dict(sorted(values.items()))))}`"


if __name__ == "__main__":
    print(markdown(), end="")
