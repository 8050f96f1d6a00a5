"""Decides whether a command is an update, of which version, and with which tables of labels."""

import dataclasses
import fnmatch
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from components.core.console import say
from components.core.errors import InputError
from components.core.stage import Round
from pipeline.engine import rounds, stages, versions
from pipeline.engine.manifest import change_of, changed
from pipeline.engine.plan import Planner
from pipeline.engine.request import Request, RunOptions
from pipeline.engine.store import Result


def settled(request: Request, given: Mapping[str, Any], cache: Path) -> Request:
    """The request with its parent and tables. Changes nothing in the run."""
    run = RunOptions.from_flags(given)
    folder = request.folder
    if request.reproduces:
        return request
    if "target_labels_from" in given and not run.target_labels_from:
        request = request.saving(rounds=[], tables=[], parent=None)
    if not run.updates:
        if set(request.saved.tables) - set(request.saved.rounds) and _other_data(request, cache):
            request = _with_tables(request, (), ())
        return request if _still_an_update(request, cache) else request.saving(parent=None)

    current = versions.in_use(folder) or request.parent  # the export may have been removed
    new = rounds.waiting(folder) + [_table(name) for name in [run.target_labels_from] if name]
    request = _with_tables(
        request, current.saved.rounds if current else (), [rounds.snapshot(x, cache) for x in new]
    )
    if current is None:
        if run.update:
            raise InputError(f"{folder.path} has no export yet. Finish it with\n  {request.command}")
        return request.saving(parent=None)
    if changes := _fixed_changes(request, current.saved.options):
        raise InputError(
            f"An update keeps the network and its input, but {'; '.join(changes)}. Leave that out, or train "
            "anew by the whole command without --update and --target_labels_from."
        )
    current.require_intact(besides=("export", "report"))
    request = dataclasses.replace(request.saving(parent=current.saved.parent), adopts_data=True)
    ingest = request.recipe("ingest", Planner(request, cache).outside("ingest"), {})
    # Left to the plan, other flags would train from scratch, and replace the model unchecked.
    trained = set(stages.CONTINUING) - set(request.inherited)
    if request.parent or not request.saved.parent:  # else it cannot be judged again, as its parent was freed
        trained.discard("evaluate")
    retrains = any(_other_options(request, x) for name, x in current.stages.items() if name in trained)
    if retrains or ingest.changes_from(current.stages["ingest"].manifest.recipe):
        return request.saving(parent=current.number)
    say(f"Version {current.number} has all of this data and these labels, so there is nothing to update.")
    return request


def _table(name: str) -> Path:
    if not (path := Path(name).expanduser().absolute()).is_file():
        raise InputError(f"--target_labels_from={name} is no file. Give the table that you filled in.")
    return path


def _with_tables(request: Request, in_use: Collection[str], new: Sequence[Round]) -> Request:
    """Also those that a restored version had not seen. Removing any but those `in_use` withdraws it."""
    known = dict.fromkeys([*request.saved.tables, *request.saved.rounds])
    names = [each for each in known if each in in_use or (request.folder.labels / each).exists()]
    for name in (each.file.name for each in new):
        names = [*(each for each in names if each != name), name]
    unseen = tuple(each for each in new if not (request.folder.labels / each.file.name).exists())
    return dataclasses.replace(request.saving(rounds=names, tables=names), new_tables=unseen)


def _other_data(request: Request, cache: Path) -> bool:
    last = request.folder.saved()
    return bool(
        last and "ingest" in request.wanted and Planner(request, cache).outside("ingest") != last.domains
    )


def _still_an_update(request: Request, cache: Path) -> bool:
    """A plain command on an updated run leaves it so, unless it asks for another network or other data."""
    last = request.folder.saved() or request.saved
    if not request.saved.parent or _fixed_changes(request, last.options):
        return False
    for name in request.inherited.keys() & set(request.wanted):
        # Such as a new budget, which a stage that is kept would never see.
        others = _other_options(request, request.inherited[name]) - {"choose"}  # which it has heeded
        if others.intersection(changed(request.options, last.options)):
            return False
    return not _other_data(request, cache)


def _other_options(request: Request, result: Result) -> set[str]:
    """The flags in which the request differs from what the result was made with."""
    return set(changed(result.manifest.recipe.options, request.recipe(result.stage, {}, {}).options))


def _fixed_changes(request: Request, old: Mapping[str, Any]) -> list[str]:
    patterns = [x for name in stages.NAMES for group in stages.get(name).groups for x in group.fixed]
    return [
        change_of(flag, old, request.options)
        for flag, value in request.options.items()
        if old.get(flag, value) != value and any(fnmatch.fnmatchcase(flag, each) for each in patterns)
    ]
