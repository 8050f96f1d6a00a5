"""Brings the wanted stages of a run up to date."""

import dataclasses
import functools
import shutil
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from components.core import runtime
from components.core.console import line, say, warn
from components.core.errors import InputError
from components.core.speed import Speed
from components.core.stage import Allowance, Context, Forecast
from components.core.text import duration, printable
from components.data.store import Dataset
from pipeline.engine import devices, environment, originals, recipes, rounds, stages, versions
from pipeline.engine.copies import Copy
from pipeline.engine.folder import RunFolder
from pipeline.engine.manifest import Manifest
from pipeline.engine.plan import Pending, Plan, Planner, check, pending
from pipeline.engine.request import Request
from pipeline.engine.timing import Clock


def drive(request: Request, clock: Clock, announce: Callable[[str], None] = lambda name: None) -> Plan:
    """Runs what is pending and returns the state of every stage. The caller holds the folder's lock.

    `announce` is told each stage that starts, once its partial folder is ready.
    """
    folder = request.folder
    planner = Planner(request, folder.cache)
    plan = planner.accepted_plan()
    continuing = [name for name in pending(request, plan) if stages.get(name).continues]
    if continuing and request.earlier and not request.earlier.path.exists():
        raise InputError(
            f"{continuing[0]} would have to start again from version {request.parent}, which is gone. Add "
            "--update to go on from the model in use, or choose another --workdir."
        )
    fresh, speed = set(), functools.cache(lambda: Speed.measure(runtime.thread_count(request.runtime)))

    def forecasts() -> dict[str, Forecast]:
        ways = {name: way for name in pending(request, plan) if (way := stages.get(name).forecast)}
        return {
            name: way(context_for(request, name, folder.path, plan), speed()) for name, way in ways.items()
        }

    def finished(name: str, state: Copy | Pending) -> Copy:
        if isinstance(state, Copy):
            return state
        fresh.add(name)
        allowance = clock.allowance(name, {} if name == "ingest" or clock.minutes is None else forecasts())
        return _work(request, name, state, plan, announce, allowance)

    # TensorFlow loads too slowly to come before every refusal, but an idle GPU should not wait for an ingest.
    if any(stages.get(name).tensorflow for name in pending(request, plan)) and devices.installed_gpu():
        devices.start(request.runtime)
    # A new ingest stays in its partial folder until the checks pass, so a refusal leaves the run as it was.
    ingest = finished("ingest", plan["ingest"])
    plan = planner.plan(ingest) if fresh else plan
    request = planner.request
    check(request, pending(request, plan), Dataset(ingest.path))
    if not request.reproduces:
        clock.announce(forecasts())
    foresee(request, plan, folder.path)
    rounds.keep(request, ingest.path)
    folder.save(request.record(ingest.manifest.recipe.outside))
    rounds.clear_desk(request)

    for name in (name for name in request.stages if name in request.needed):
        done = finished(name, planner.state(name, plan))
        if name in request.inherited:
            say(f"{name}: kept from version {request.parent}")
            if request.earlier and done.path.is_relative_to(request.earlier.path):
                done = Copy(folder.borrow(name, done.path), done.manifest)
            if done.path != folder.path / name:
                _install(request, done)
        elif done.path != folder.path / name:
            if name not in fresh:
                say(f"{name}: unchanged, taken back from {done.path.relative_to(folder.path)}")
            _install(request, done)
        elif name in request.wanted:
            older = done.manifest.recipe.version < stages.get(name).version
            note = f" (made by {done.manifest.release}; new runs get a newer algorithm)" if older else ""
            say(f"{name}: unchanged, skipped{note}")
        plan[name] = Copy(folder.path / name, done.manifest)
    plan = planner.plan()
    for name, state in plan.items():
        if isinstance(state, Copy) and state.path == folder.path / name:
            folder.mark_current(name)
    if not any(stages.get(name).caches and isinstance(state, Pending) for name, state in plan.items()):
        shutil.rmtree(folder.stages_cache, ignore_errors=True)
    if request.parent and not request.reproduces and (version := versions.in_use(folder)):
        versions.keep(folder, version)
    originals.tidy(folder)
    return plan


def foresee(request: Request, plan: Plan, folder: Path) -> None:
    """Lets the stages to come stop a run that is bound to fail. They write only to the cache in `folder`."""
    for name in () if request.reproduces else pending(request, plan):
        stage = stages.get(name)
        if stage.foresees and stage.foresees(request.settings(name)):
            devices.start(request.runtime)
            context = context_for(request, name, folder, plan)
            stage.foresee(dataclasses.replace(context, cache=RunFolder(folder).stages_cache))


def context_for(request: Request, name: str, folder: Path, plan: Plan, chief: bool = True) -> Context:
    """What a stage gets. Of the stages that it reads, it sees those that are done."""
    done = {each: state for each, state in plan.items() if isinstance(state, Copy)}
    earlier = request.stages[: request.stages.index(name)]
    provenance: Mapping[str, Any] = {
        "command": request.command,
        "preset": request.preset,
        "options": request.options,
        "environment": environment.describe(request.runtime),
        "fingerprints": {each: done[each].manifest.fingerprint for each in earlier if each in done},
        **({"parent": request.parent} if request.parent else {}),
        **({"rounds": request.rounds} if request.rounds else {}),
    }
    state = found if isinstance(found := plan.get(name), Pending) else Pending(None)
    return Context(
        request.settings(name),
        folder,
        {each: done[each].path for each in request.reads(name) if each in done},
        provenance,
        chief,
        outside=state.recipe.outside if state.recipe else {},
        cache=request.folder.stages_cache,
        replayed=state.precedent.intact_file if state.precedent else lambda name: None,
        reproducing=request.reproduces is not None,
        parent=request.earlier.path if request.earlier else None,
        rounds=request.label_files,
        previous=previous.path if (previous := request.folder.latest(name)) else None,
        version=lambda: used.number if (used := versions.in_use(request.folder)) else 1,
        start_tensorflow=lambda: devices.start(request.runtime),
    )


def _work(
    request: Request,
    name: str,
    state: Pending,
    plan: Plan,
    announce: Callable[[str], None],
    allowance: Allowance,
) -> Copy:
    """Runs a stage in its partial folder, and seals it there."""
    assert state.recipe, "the stages that it reads are done"
    stage, partial, start = stages.get(name), request.folder.partial(name), time.monotonic()
    if stage.tensorflow:
        devices.start(request.runtime)
    here, attempt = environment.describe(request.runtime), state.attempt
    request.folder.begin(state.recipe, here, attempt)
    why = f", because {state.why}" if state.why else ""
    why = f", as an update of version {request.parent}" if request.parent else why
    if attempt and (changes := environment.differences(attempt.manifest.environment, here)):
        warn(f"{name} began elsewhere ({'; '.join(changes)}), so its result may not repeat bit for bit.")
    announce(name)
    context = context_for(request, name, partial, {**plan, name: state})
    with line(name, f"{'resuming' if attempt else 'running'}{why}") as ending:
        note = stage.run(dataclasses.replace(context, allowance=allowance, alone=len(request.wanted) == 1))
        manifest = Manifest(state.recipe, here).seal(partial)
        ending.append(
            f"done in {duration(time.monotonic() - start)}" + (f" ({printable(note)})" if note else "")
        )
    return Copy(partial, manifest)


def _install(request: Request, done: Copy) -> None:
    """Moves a finished stage into place, once what no longer fits has made way or been marked."""
    folder, name = request.folder, done.manifest.recipe.stage
    outdated = recipes.outdated_by(done, request)
    for each in filter(request.keeps_in_place, outdated):
        folder.mark_outdated(each, "the data" if name == "ingest" else f"the run's {name} stage")
    leaving = [each for each in reversed(outdated) if not request.keeps_in_place(each)]
    if name == "export":
        originals.secure(folder, done)
    if displaced := folder.install(name, done.path, [*leaving, *request.left_out]):
        names = ", ".join(each for each in stages.NAMES if each in displaced)
        say(f"{name}: set aside the earlier {names} in {folder.shelf}")
