"""`--dry_run`: every check of a real run, and each stage's expected cost."""

import dataclasses
import os
import shutil
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil

from components.core import runtime
from components.core.console import say
from components.core.errors import InputError
from components.core.speed import Speed
from components.core.stage import Context, Forecast
from components.core.text import duration, size, table
from components.data.store import Dataset
from pipeline.engine import devices, stages, updates
from pipeline.engine.copies import Copy
from pipeline.engine.driver import context_for, foresee
from pipeline.engine.folder import RunFolder, link_stage
from pipeline.engine.manifest import Manifest
from pipeline.engine.plan import Pending, Plan, Planner, check, pending
from pipeline.engine.request import Request
from pipeline.engine.timing import Clock, rehearsed
from pipeline.engine.versions import Version

_TIMED_STEPS = 10


def dry_run(request: Request, given: Mapping[str, Any], workdir: Path) -> str:
    """Returns the plan as a table. All writing goes to a scratch folder."""
    os.environ.pop("TF_CONFIG", None)  # the timings are this machine's, and no other worker is waited for
    with _scratch(workdir) as name:
        scratch = Path(name)
        if request.folder.cache.is_dir():
            large = shutil.ignore_patterns(request.folder.stages_cache.name)
            shutil.copytree(request.folder.cache, scratch / "cache", ignore=large)
        request, parent = updates.settled(request, given, scratch / "cache")
        if parent:
            request = dataclasses.replace(request, stand_in=_stand_in(parent, scratch))
        planner = Planner(request, scratch / "cache")
        plan, estimates = planner.accepted_plan(), dict[str, Forecast]()
        ingest = first = plan["ingest"]
        if isinstance(ingest, Pending):
            ingest, estimates["ingest"] = _for_real(request, "ingest", ingest, scratch / "ingest")
            plan = planner.plan(ingest)
        request, known, to_run = planner.request, dict(plan), pending(planner.request, plan)
        plan["ingest"] = first
        check(request, to_run, Dataset(ingest.path))
        foresee(request, known, scratch)
        speed, steps, memory = Speed.measure(runtime.thread_count(request.runtime)), {}, {}
        for name in to_run:
            state = known[name] = planner.state(name, known)
            if isinstance(state, Copy):
                plan[name] = state
            elif name == "derive" and request.options["genotype"]:
                known[name], estimates[name] = _for_real(request, name, state, scratch / name)
            elif stages.get(name).distributed and (step := _step(request, name, scratch / name, known)):
                steps[name], memory[name] = step, psutil.Process().memory_info().rss
        for name in to_run:
            if isinstance(known[name], Pending) and (forecast := stages.get(name).forecast):
                estimates[name] = forecast(
                    context_for(request, name, scratch, known), dataclasses.replace(speed, steps=steps)
                )
    return _table(request, plan, _limited(request, estimates), memory, workdir)


def _stand_in(version: Version, scratch: Path) -> RunFolder:
    """For a version that only the update itself would put in `versions/`."""
    folder = RunFolder(scratch / str(version.number))
    for name in version.stages.keys() - {"export", "report"}:
        link_stage(version.stages[name].path, folder.path / name)
    folder.save(version.saved)
    return folder


def _limited(request: Request, estimates: Mapping[str, Forecast]) -> Mapping[str, Forecast]:
    """The stages' times under --max_minutes, which is refused if it is too short for them."""
    if (minutes := request.options.get("max_minutes")) is None:
        return estimates
    spent = estimates.get("ingest", Forecast(0)).usual
    later = {name: each for name, each in estimates.items() if name != "ingest"}
    Clock(minutes, time.monotonic() - spent).check(later)
    return {**estimates, **rehearsed(minutes, spent, later)}


def _step(request: Request, name: str, folder: Path, plan: Plan) -> float | None:
    """The seconds of one of the training's last steps, which are the costliest."""
    context = _ready(request, name, folder, plan)
    if (task := stages.get(name).rehearsal(context)) is None:
        return None
    from components.training import loop

    say(f"{name}: timing some steps")
    return loop.time_steps(task, [max(0, task.length.steps - 1 - back) for back in range(_TIMED_STEPS)])[1]


def _scratch(workdir: Path) -> tempfile.TemporaryDirectory[str]:
    """On the run's own disk: the system's temporary folder may be too small for the data."""
    parent = next(path for path in workdir.absolute().parents if path.exists())
    try:
        return tempfile.TemporaryDirectory(prefix=".dry_run-", dir=workdir if workdir.exists() else parent)
    except OSError as error:
        raise InputError(f"Cannot write to {workdir}: {error.strerror}. Choose another --workdir.") from error


def _ready(request: Request, name: str, folder: Path, plan: Plan) -> Context:
    if stages.get(name).tensorflow:
        devices.start(request.runtime)
    folder.mkdir()
    return dataclasses.replace(context_for(request, name, folder, plan), cache=folder.parent / "cache")


def _for_real(request: Request, name: str, state: Pending, folder: Path) -> tuple[Copy, Forecast]:
    """Runs a stage whose result the other estimates need."""
    assert state.recipe, "it reads no other stage"
    start = time.monotonic()
    stages.get(name).run(_ready(request, name, folder, {}))
    manifest = Manifest(state.recipe, {}).seal(folder)
    note = f"measured; takes {size(sum(manifest.sizes.values()))} of disk"
    return Copy(folder, manifest), Forecast(time.monotonic() - start, note=note)


def _table(
    request: Request, plan: Plan, estimates: Mapping[str, Forecast], memory: Mapping[str, int], workdir: Path
) -> str:
    rows = [("stage", "plan", "time", "memory", "")]
    for name in request.wanted:
        state, estimate = plan[name], estimates.get(name)
        if isinstance(state, Copy):
            rows.append((name, "skip", "", "", "unchanged"))
        elif estimate is None:
            rows.append((name, "run", "-", "", state.why))
        else:
            held = f"{memory[name] / 1e9:.1f} GB" if name in memory else ""
            note = "; ".join(filter(None, (state.why, estimate.note)))
            rows.append((name, "run", duration(estimate.usual), held, note))
    total = sum(estimate.usual for estimate in estimates.values())
    rows.append(("total", "", duration(total), "", ""))
    what = f"an update of version {request.parent} in {workdir}" if request.parent else workdir
    title = f"Dry run for {what}: every check passed, and nothing was changed."
    return f"{title}\n{table(rows)}"
