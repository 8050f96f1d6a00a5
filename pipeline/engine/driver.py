"""Brings the wanted stages of a run up to date."""

import shutil
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from components.core import runtime
from components.core.console import say, warn
from components.core.stage import Context
from components.core.text import duration
from components.data.store import Dataset
from pipeline.engine import environment, stages
from pipeline.engine.folder import Saved
from pipeline.engine.manifest import Manifest, Recipe
from pipeline.engine.plan import Done, Pending, Plan, Planner, check, pending
from pipeline.engine.request import Request


def drive(request: Request, announce: Callable[[str], None] = lambda name: None) -> Plan:
    """Runs what is pending and returns the state of every stage. The caller holds the folder's lock.

    `announce` is told each stage that starts, once its partial folder is ready.
    """
    folder = request.folder
    planner = Planner(request, folder.cache)
    plan = planner.accepted_plan()
    fresh = set()

    def finished(name: str, state: Done | Pending) -> Done:
        if isinstance(state, Done):
            return state
        fresh.add(name)
        return _work(request, name, state, plan, announce)

    # A new ingest stays in its partial folder until the checks pass, so a refusal leaves the run as it was.
    plan["ingest"] = ingest = finished("ingest", plan["ingest"])
    request = planner.request = request.for_data(Dataset(ingest.path))
    check(request, pending(request, plan), Dataset(ingest.path))
    foresee(request, plan, folder.path)
    domains, predates = dict(ingest.manifest.recipe.outside), list(request.predates)
    folder.save(Saved(request.command, request.preset, request.flags, request.options, domains, predates))

    for name in (name for name in request.stages if name in request.needed):
        done = finished(name, planner.state(name, plan))
        if done.path != folder.path / name:
            if name not in fresh:
                say(f"{name}: unchanged, taken back from {done.path.relative_to(folder.path)}")
            if displaced := folder.install(name, done.path, request.left_out):
                say(f"{name}: set aside the earlier {', '.join(reversed(displaced))} in {folder.shelf}")
        elif name in request.wanted:
            say(f"{name}: unchanged, skipped")
        plan[name] = Done(folder.path / name, done.manifest)
    plan = planner.plan()
    if isinstance(plan["retrain"], Done):
        shutil.rmtree(folder.cache / "maps", ignore_errors=True)
    return plan


def foresee(request: Request, plan: Plan, folder: Path) -> None:
    """Lets the stages to come stop a run that is bound to fail. They write nothing."""
    for name in pending(request, plan):
        stage = stages.get(name)
        if stage.foresees and stage.foresees(request.settings(name)):
            runtime.start_tensorflow(request.runtime)
            stage.foresee(context_for(request, name, folder, plan))


def context_for(request: Request, name: str, folder: Path, plan: Plan, chief: bool = True) -> Context:
    """What a stage gets. Of the stages that it reads, it sees those that are done."""
    done = {each: state for each, state in plan.items() if isinstance(state, Done)}
    earlier = request.stages[: request.stages.index(name)]
    provenance: Mapping[str, Any] = {
        "command": request.command,
        "preset": request.preset,
        "options": request.options,
        "environment": environment.describe(request.runtime),
        "fingerprints": {each: done[each].manifest.fingerprint for each in earlier if each in done},
    }
    inputs = {each: done[each].path for each in request.reads(name) if each in done}
    recipe = state.recipe if isinstance(state := plan.get(name), Pending) else None
    outside = recipe.outside if recipe else {}
    return Context(request.settings(name), folder, inputs, provenance, chief, outside, request.folder.cache)


def _work(request: Request, name: str, state: Pending, plan: Plan, announce: Callable[[str], None]) -> Done:
    """Runs a stage in its partial folder, and seals it there."""
    assert isinstance(state.recipe, Recipe), "the stages that it reads are done"
    stage, partial, start = stages.get(name), request.folder.partial(name), time.monotonic()
    if stage.tensorflow:
        runtime.start_tensorflow(request.runtime)
    here = environment.describe(request.runtime)
    attempt = request.folder.begin(state.recipe, here)
    say(f"{name}: {'resuming' if attempt else 'running'}{f', because {state.why}' if state.why else ''}")
    if attempt and (changes := environment.differences(attempt.environment, here)):
        warn(f"{name} began elsewhere ({'; '.join(changes)}), so its result may not repeat bit for bit.")
    announce(name)
    stage.run(context_for(request, name, partial, {**plan, name: state}))
    manifest = Manifest(state.recipe, here).seal(partial)
    say(f"{name}: done in {duration(time.monotonic() - start)}")
    return Done(partial, manifest)
