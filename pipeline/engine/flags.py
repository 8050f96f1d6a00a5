"""Turns option declarations into absl flags and `--help`."""

import contextlib
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from absl import flags

from components.core.console import show
from components.core.errors import InputError
from components.core.options import Option, Options, declared, each_of

Sections = Mapping[str, Sequence[type[Options]]]
Presets = Mapping[str, Mapping[str, Any]] | None  # those that a command may start from without --preset

_HELP = {"-h", "-help", "--help", "--helpshort", "--helpfull"}


def options_in(*sections: Iterable[type[Options]]) -> list[Option]:
    return [each for groups in sections for group in groups for each in declared(group)]


def parse(
    argv: list[str] | None, sections: Sections, usage: str | None, presets: Presets = None
) -> dict[str, Any]:
    """The flags that were given, checked, by name. `--help` prints the `main` ones and exits."""
    given, rest = parse_with_arguments(argv, sections, usage, presets)
    if rest:
        raise InputError(f"Unexpected argument {rest[0]!r}. Write flags as --name=value; see --help.")
    return given


def parse_with_arguments(
    argv: list[str] | None, sections: Sections, usage: str | None, presets: Presets = None
) -> tuple[dict[str, Any], list[str]]:
    """Those, and the arguments that are no flags."""
    argv = sys.argv[1:] if argv is None else argv
    if _HELP.intersection(argv):
        show(help_text(sections, usage or "", "--helpfull" in argv, presets))
        raise SystemExit(0)
    options = options_in(*sections.values())
    # absl only collects each flag's words. The libraries that we load fill its global registry.
    registry = flags.FlagValues()
    for each in options:
        registry[each.flag] = flags.MultiFlag(
            flags.ArgumentParser(), None, each.flag, None, each.help, boolean=each.kind is bool
        )
    try:
        _, *rest = registry(["adaptnas", *argv])
    except (flags.Error, ValueError) as error:
        raise InputError(f"{str(error).rstrip('. ')}\nSee --help, or --helpfull for every flag.") from None
    return {x.flag: x.checked(_value(x, words)) for x in options if (words := registry[x.flag].value)}, rest


def _value(option: Option, words: Sequence[str]) -> Any:
    """The last word counts. Text that cannot be converted stays as it is, for `Option.checked` to explain."""
    word = words[-1]
    if option.optional and (not word or (option.kind is not str and word.lower() == "none")):
        return None
    if option.several:  # all count that came after the last empty one
        start = max((at + 1 for at, each in enumerate(words) if not each), default=0)
        values = list(dict.fromkeys(words[start:]))
        return values if len(values) > 1 else word
    with contextlib.suppress(ValueError):
        return flags.BooleanParser().parse(word) if option.kind is bool else option.kind(word)
    return word


def spell(value: Any) -> str:
    """A value as it is typed after `=`."""
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else " and ".join(map(str, each_of(value)))


def arguments(values: Mapping[str, Any]) -> list[str]:
    """The command line that `parse` reads as `values`."""
    return [f"--{flag}={spell(each)}" for flag, value in values.items() for each in each_of(value)]


def help_text(sections: Sections, usage: str, full: bool, presets: Presets = None) -> str:
    width = min(shutil.get_terminal_size().columns, 110)
    listed = {title: options_in(groups) for title, groups in sections.items()}
    hint = "--flagfile=FILE reads flags from a file. An empty value unsets an option."
    known = options_in(*sections.values())
    if not full and (main := [option for option in known if option.main]):
        listed = {"main flags": main}
        hint = f"--helpfull lists all {len(known)} flags."
    lines = [usage.strip()]
    for title, options in listed.items():
        lines += ["", f"{title}:"]
        for option in options:
            lines.append(f"  --{option.flag}{facts(option, presets)}")
            lines += textwrap.wrap(option.help, width, initial_indent=" " * 6, subsequent_indent=" " * 6)
    return "\n".join([*lines, "", hint])


def facts(option: Option, presets: Presets) -> str:
    """What it allows, and its value without the flag. Where the presets differ, each one's."""
    values = {name: each.get(option.flag, option.default) for name, each in (presets or {}).items()}
    default = spell(next(iter(values.values()), option.default))
    if len(set(values.values())) > 1:
        default = ", ".join(f"{spell(x) or 'unset'} in {name}" for name, x in values.items())
    limits = re.sub(r"^(text|true or false|one of |a (whole )?number(,| from)? ?)", "", option.allowed)
    known = [limits] * bool(limits) + [f"default {default}"] * bool(default)
    return f" ({'; '.join(known)})" * bool(known)
