"""The stages in the order they run, and what follows from their declarations."""

import functools
import importlib
from collections.abc import Collection, Mapping
from typing import Any

from components.core.options import Option, Options
from components.core.shared_options import PretrainedOptions, RuntimeOptions
from components.core.stage import Settings, Stage
from components.data.store import Dataset
from pipeline.engine.flags import options_in
from pipeline.engine.manifest import GIVEN

NAMES = ("ingest", "teach", "search", "derive", "tune", "retrain", "evaluate", "export", "report")
CONTINUING = NAMES[: NAMES.index("export")]  # in an update, these start from the parent's results


def get(name: str) -> Stage:
    return importlib.import_module(f"components.{name}").STAGE


def left_out(values: Mapping[str, Any], data: Dataset | None = None) -> tuple[str, ...]:
    """The stages that a run does not need."""
    networks = PretrainedOptions.from_flags(values)
    from_scratch = networks.pretrained == "none" or (data and not (networks.named or data.for_pretrained))
    return ("teach",) * bool(from_scratch) + ("search",) * bool(values["genotype"])


def settings(name: str, values: Mapping[str, Any], given: Collection[str] = ()) -> Settings:
    """The one road from the flags to a stage."""
    flags = [each.flag for each in options_in(get(name).groups)]
    flags += [each for each in get(name).options if isinstance(each, str)]
    limits = (flag for group in get(name).groups for flag in group.limits)
    return Settings({flag: values[flag] for flag in flags}, frozenset(limits).intersection(given))


def hashed(name: str, own: Settings) -> dict[str, Any]:
    """Those of its settings that belong in a stage's recipe."""
    found = {x: own.flags[x] for x in get(name).options if isinstance(x, str) and options()[x].hashed}
    for group in get(name).groups:
        found |= own[group].hashed()
    return found | ({GIVEN: ", ".join(sorted(own.given))} if own.given else {})


def option_sections() -> dict[str, list[type[Options]]]:
    """Every group of options once: under the stage that names it or alone reads it, else `shared`."""
    sections: dict[str, list[type[Options]]] = {name: [] for name in (*NAMES, "shared")}
    for group in dict.fromkeys(x for name in NAMES for x in get(name).groups if x is not RuntimeOptions):
        users = [name for name in NAMES if group in get(name).groups]
        owners = [name for name in users if group.prefix == f"{name}_"] or users
        sections[owners[0] if len(owners) == 1 else "shared"].append(group)
    sections["shared"].append(RuntimeOptions)
    return {title: own for title, own in sections.items() if own}


@functools.cache
def options() -> dict[str, Option]:
    """Every stage's options, by flag name."""
    return {option.flag: option for option in options_in(*option_sections().values())}


def completed(values: Mapping[str, Any]) -> dict[str, Any]:
    """A value for each of today's flags, and for no other."""
    return {flag: values.get(flag, each.default) for flag, each in options().items()}
