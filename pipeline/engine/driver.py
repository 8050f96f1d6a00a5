"""Brings the wanted stages of a run up to date."""

import dataclasses
import shutil
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from components.core import runtime
from components.core.console import line, say, warn
from components.core.deadline import Deadline, TimeOptions
from components.core.options import each_of
from components.core.stage import Context, Parent
from components.core.text import duration, printable
from components.data.store import Dataset
from components.training import estimate
from pipeline.engine import devices, environment, rounds, stages, versions
from pipeline.engine.manifest import Manifest
from pipeline.engine.plan import Pending, Plan, Planner, done, pending
from pipeline.engine.request import Request
from pipeline.engine.store import Result


def drive(request: Request, started: float, announce: Callable[[str], None] = lambda name: None) -> Plan:
    """Runs what is pending and returns the state of every stage. The caller holds the folder's lock.

    `started` is by `time.monotonic`. `announce` is told each stage that starts, once its folder is ready.
    """
    folder = request.folder
    folder.adopt()
    planner = Planner(request, folder.cache)
    plan = planner.accepted_plan()
    deadline = Deadline.after(started, TimeOptions.from_flags(request.options))
    before = {name: result.name for name in stages.NAMES if (result := folder.in_place(name))}
    # TensorFlow loads too slowly to come before every refusal, but an idle GPU should not wait for an ingest.
    trains = any(stages.get(name).runs_on != "numpy" for name in pending(request, plan))
    if trains and devices.installed_gpu():
        devices.start(request.runtime)

    # A new ingest stays in its partial folder until the checks pass, so a refusal leaves the run as it was.
    if fresh := isinstance(plan["ingest"], Pending):
        plan = planner.plan(_work(request, "ingest", plan, announce, None))
    ingest = done(plan)["ingest"]
    request = planner.request.saving(domains=ingest.manifest.recipe.outside)
    if not request.reproduces:
        check(request, plan)
        if seconds := sum(expected(request, plan, started).values()):
            say(f"Expected time: roughly {duration(seconds)} more")
        rounds.keep(folder, request.saved.rounds, request.new_tables, ingest.path)
    folder.save(request.saved)
    rounds.clear_waiting(folder, request.saved.rounds)
    request = dataclasses.replace(request, new_tables=())

    plan = _settle(request, plan)
    for name in (name for name in request.stages if name in request.needed):
        if isinstance(state := plan[name], Pending):
            own = deadline and deadline.of(name, pending(request, plan))
            folder.store.add(_work(request, name, plan, announce, own))
            plan = _settle(request, planner.plan())
        elif name in request.inherited:
            say(f"{name}: kept from version {request.saved.parent}")
        elif name in request.wanted and not (fresh and name == "ingest"):
            older = state.manifest.recipe.version < stages.get(name).version
            note = f" (made by {state.manifest.release}; new runs get a newer algorithm)" * older
            say(f"{name}: unchanged, {'skipped' if before.get(name) == state.name else 'taken back'}{note}")
    if len(done(plan)) == len(plan):
        shutil.rmtree(folder.stages_cache, ignore_errors=True)
    return plan


def check(request: Request, plan: Plan, cache: Path | None = None) -> None:
    """Lets the stages to come refuse a run that is bound to fail. They write only to the cache."""
    for name in pending(request, plan):
        context = context_for(request, name, plan)
        stages.get(name).check(dataclasses.replace(context, cache=cache or context.cache))


def expected(request: Request, plan: Plan, started: float) -> dict[str, float]:
    """The seconds of the stages to come, roughly. Refuses a time limit that leaves them none."""
    names = pending(request, plan)
    data = Dataset(done(plan)["ingest"].path)
    usual = estimate.seconds(
        request.options, data, runtime.thread_count(request.runtime), request.saved.parent
    )
    found = {name: usual[name] for name in names if name in usual}
    if deadline := Deadline.after(started, TimeOptions.from_flags(request.options)):
        deadline.require_time(started, names)
        return {name: x * min(1, deadline.seconds / sum(found.values())) for name, x in found.items()}
    return found


def context_for(request: Request, name: str, plan: Plan) -> Context:
    """What a stage gets. Of the stages that it reads, it sees those that are done."""
    results, saved = done(plan), request.saved
    earlier = request.stages[: request.stages.index(name)]
    state = found if isinstance(found := plan.get(name), Pending) else Pending(None)
    return Context(
        request.settings(name),
        request.folder.partial(name),
        {each: results[each].path for each in request.reads(name) if each in results},
        {
            "command": request.command,
            "preset": saved.preset,
            "options": saved.options,
            "environment": environment.describe(request.runtime),
            "fingerprints": {x: results[x].manifest.recipe.fingerprint for x in earlier if x in results},
            **({"parent": saved.parent} if saved.parent else {}),
            **({"rounds": saved.rounds} if saved.rounds else {}),
        },
        outside=state.recipe.outside if state.recipe else {},
        cache=request.folder.stages_cache,
        replayed=state.precedent.intact_file if state.precedent else lambda name: None,
        alone=len(request.wanted) == 1,
        reproducing=request.reproduces is not None,
        parent=_parent(request),
        rounds=rounds.files(request.home, saved.rounds, request.new_tables),
        previous=previous.path if (previous := request.folder.latest(name)) else None,
        version=used.number if (used := versions.in_use(request.folder)) else 1,
        start_tensorflow=lambda: devices.start(request.runtime),
    )


def _parent(request: Request) -> Parent | None:
    if not (version := request.parent) or "ingest" not in version.stages:
        return None
    since = version.stages["ingest"].finished_at
    ingests = [
        x.path for x in request.home.store.results("ingest") if x.finished_at > since and not x.damage()
    ]
    return Parent(version.number, {name: result.path for name, result in version.stages.items()}, ingests)


def _work(
    request: Request, name: str, plan: Plan, announce: Callable[[str], None], deadline: Deadline | None
) -> Result:
    """Runs a stage in its partial folder, and seals it there."""
    state = plan[name]
    assert isinstance(state, Pending) and state.recipe, "the stages that it reads are done"
    started = time.monotonic()
    if stages.get(name).runs_on != "numpy":
        devices.start(request.runtime)
    here = environment.describe(request.runtime)
    request.folder.begin(state.recipe, here, state.attempt)
    why = f", because {state.why}" if state.why else ""
    why = f", as an update of version {request.saved.parent}" if request.saved.parent else why
    if state.attempt and (changes := environment.differences(state.attempt.manifest.environment, here)):
        warn(f"{name} began elsewhere ({'; '.join(changes)}), so its result may not repeat bit for bit.")
    announce(name)
    context = dataclasses.replace(context_for(request, name, plan), deadline=deadline)
    with line(name, f"{'resuming' if state.attempt else 'running'}{why}") as ending:
        note = stages.get(name).run(context)
        manifest = Manifest(state.recipe, here).seal(context.folder)
        ending.append(
            f"done in {duration(time.monotonic() - started)}" + f" ({printable(note or '')})" * bool(note)
        )
    return Result(context.folder, manifest)


def _settle(request: Request, plan: Plan) -> Plan:
    """Puts the finished stages in place. Another stays while it fits those that it was made from."""
    folder = request.folder
    shown: dict[str, Result] = {}
    for name, state in plan.items():
        if isinstance(state, Result) and name in request.needed:
            own = state.path.is_relative_to(folder.path)
            plan[name] = shown[name] = folder.store.add(state) if own else folder.store.add_copy(state)
        elif (old := folder.in_place(name)) and (old == state or _fits(old, shown)):
            shown[name] = old
    current = {name: result for name, result in done(plan).items() if shown.get(name) == result}
    if "export" in current and not request.reproduces:
        versions.keep(folder, request.saved, current)
    # A flag may name a file of the very stage that it is to replace.
    paths = [
        x for flag, each in stages.options().items() if each.path for x in each_of(request.options[flag])
    ]
    named = {part for x in filter(None, paths) for part in Path(x).parents}
    folder.show(shown, [name for name in stages.NAMES if (folder.path / name).resolve() in named])
    return plan


def _fits(result: Result, others: Mapping[str, Result]) -> bool:
    inputs = result.manifest.recipe.inputs.items()
    return not result.damage() and all(
        x in others and others[x].read_by(result.stage) == y for x, y in inputs
    )
