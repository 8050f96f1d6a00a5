"""The stages in the order they run, and what follows from their declarations."""

import importlib
from collections.abc import Iterable

from components.core.options import Option, Options
from components.core.shared_options import RuntimeOptions
from components.core.stage import Stage
from pipeline.engine.flags import options_in

NAMES = ("ingest", "teach", "search", "derive", "tune", "retrain", "evaluate", "export", "report")


def get(name: str) -> Stage:
    return importlib.import_module(f"components.{name}").STAGE


def with_inputs(names: Iterable[str], left_out: Iterable[str] = ()) -> set[str]:
    """These stages and all that they read, directly or not."""
    found = set(names)
    for name in reversed(NAMES):
        if name in found:
            found.update(set(get(name).reads).difference(left_out))
    return found


def readers(name: str) -> list[str]:
    """The stages that read this one, directly or not, in order."""
    return [other for other in NAMES if other != name and name in with_inputs([other])]


def option_sections() -> dict[str, list[type[Options]]]:
    """Every group of options once: under the stage that names it or alone reads it, else `shared`."""
    sections: dict[str, list[type[Options]]] = {name: [] for name in (*NAMES, "shared")}
    groups = (group for name in NAMES for group in get(name).options if group is not RuntimeOptions)
    for group in dict.fromkeys(groups):
        users = [name for name in NAMES if group in get(name).options]
        owners = [name for name in users if group.prefix == f"{name}_"] or users
        sections[owners[0] if len(owners) == 1 else "shared"].append(group)
    sections["shared"].append(RuntimeOptions)
    return {title: groups for title, groups in sections.items() if groups}


def options() -> dict[str, Option]:
    """Every stage's options, by flag name."""
    return {option.flag: option for option in options_in(*option_sections().values())}
