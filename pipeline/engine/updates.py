"""Decides whether a command is an update, of which version, and with which files of labels."""

import dataclasses
import fnmatch
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from components.core.console import say
from components.core.errors import InputError
from pipeline.engine import flags, rounds, stages, versions
from pipeline.engine.copies import Copy
from pipeline.engine.outside import Outside
from pipeline.engine.recipes import recipe_for
from pipeline.engine.request import Request, RunOptions
from pipeline.engine.versions import Version


def settled(request: Request, given: Mapping[str, Any], cache: Path) -> tuple[Request, Version | None]:
    """The request with its parent and rounds, and that parent if an update begins. Changes no stage."""
    run = RunOptions.from_flags(given)
    if request.reproduces:
        return request, None
    if "target_labels_from" in given and not run.target_labels_from:
        request = dataclasses.replace(request, rounds=(), tables=(), parent=None)
    if not run.updates:
        if set(request.tables) - set(request.rounds) and _other_data(request, cache):
            request = rounds.with_all(request, [])
        parent = request.parent if _still_an_update(request, cache) else None
        return dataclasses.replace(request, parent=parent), None
    current = versions.in_use(request.folder) or versions.being_replaced(request.folder)
    request = rounds.with_all(request, current.saved.rounds if current else [])
    request = rounds.with_waiting(request)
    if run.target_labels_from:
        request = rounds.with_table(request, run.target_labels_from)
    if current is None:
        if run.update:
            raise InputError(f"{request.folder.path} has no export yet. Finish it with\n  {request.command}")
        return dataclasses.replace(request, parent=None), None

    if changes := _fixed_changes(request, current.saved.options):
        raise InputError(
            f"An update keeps the network and its input, but {'; '.join(changes)}. Leave that out, or train "
            "anew by the whole command without --update and --target_labels_from."
        )
    request = dataclasses.replace(request, parent=current.saved.parent, adopts_data=True)
    recipe = recipe_for(request, "ingest", Outside(request, cache).digests("ingest"), {})
    # Left to the plan, other flags would train from scratch, and replace the model unchecked.
    trained = stages.NAMES[: stages.NAMES.index("evaluate")]
    own = (copy for name, copy in current.stages.items() if name in trained and name not in request.inherited)
    retrains = any(_other_options(request, copy) for copy in own)
    if not retrains and not recipe.changes_from(current.stages["ingest"].manifest.recipe):
        say(f"Version {current.number} has all of this data and these labels, so there is nothing to update.")
        return request, None
    current.require_intact(besides=("export", "report"))
    return dataclasses.replace(request, parent=current.number), current


def _other_data(request: Request, cache: Path) -> bool:
    saved = request.folder.saved()
    return "ingest" in request.wanted and (
        not saved or Outside(request, cache).digests("ingest") != saved.domains
    )


def _still_an_update(request: Request, cache: Path) -> bool:
    """A plain command on an updated run leaves it so, unless it asks for another network or other data."""
    saved = request.folder.saved()
    if not saved or not request.parent or _fixed_changes(request, saved.options):
        return False
    for name in set(request.inherited).intersection(request.wanted):
        copy = request.folder.version(request.parent).in_place(name) or request.folder.in_place(name)
        # Such as a new budget, which a stage that is kept would never see.
        others = set(_other_options(request, copy) if copy else ()) - {"choose"}  # which it has heeded
        if any(request.options.get(x) != saved.options.get(x) for x in others):
            return False
    return not _other_data(request, cache)


def _other_options(request: Request, copy: Copy) -> list[str]:
    """The flags in which the request differs from what the stage was made with."""
    made = copy.manifest.recipe
    asked = recipe_for(request, made.stage, {}, {}).options
    idle = () if made.stage in request.asked else stages.get(made.stage).guided_by
    return [x for x in {*asked, *made.options}.difference(idle) if asked.get(x) != made.options.get(x)]


def _fixed_changes(request: Request, old: Mapping[str, Any]) -> list[str]:
    patterns = [pattern for name in stages.NAMES for pattern in stages.get(name).fixed]
    return [
        f"--{flag} was {flags.spell(old[flag]) or 'unset'}, now {flags.spell(value) or 'unset'}"
        for flag, value in request.options.items()
        if old.get(flag, value) != value and any(fnmatch.fnmatchcase(flag, each) for each in patterns)
    ]
