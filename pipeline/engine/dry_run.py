"""`--dry_run`: every check of a real run, its plan, and a rough time."""

import dataclasses
import os
import shutil
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from components.core.errors import InputError
from components.core.text import duration, size, table
from pipeline.engine import stages, updates
from pipeline.engine.driver import check, context_for, expected
from pipeline.engine.manifest import Manifest
from pipeline.engine.plan import Pending, Planner
from pipeline.engine.request import Request
from pipeline.engine.store import Result


def dry_run(request: Request, given: Mapping[str, Any], workdir: Path) -> str:
    """Returns the plan as a table. All writing goes to a scratch folder."""
    os.environ.pop("TF_CONFIG", None)  # no other worker is waited for
    started = time.monotonic()
    with _scratch(workdir) as name:
        scratch = Path(name)
        (scratch / "cache").mkdir()
        for file in filter(Path.is_file, request.folder.cache.glob("*")):  # its folders may be large
            shutil.copyfile(file, scratch / "cache" / file.name)
        request = updates.settled(request, given, scratch / "cache")
        planner = Planner(request, scratch / "cache")
        plan = planner.accepted_plan()
        rows = [("stage", "plan", "time", "")]
        if isinstance(first := plan["ingest"], Pending) and first.recipe:
            (folder := scratch / "ingest").mkdir()
            stages.get("ingest").run(dataclasses.replace(context_for(request, "ingest", plan), folder=folder))
            manifest = Manifest(first.recipe, {}).seal(folder)
            note = "; ".join(filter(None, (first.why, f"takes {size(sum(manifest.sizes.values()))} of disk")))
            rows.append(("ingest", "run", duration(time.monotonic() - started), note))
            plan = planner.plan(Result(folder, manifest))
        request = planner.request
        check(request, plan, scratch / "cache/stages")
        seconds = expected(request, plan, started)
    for name in request.wanted[len(rows) - 1 :]:
        if isinstance(state := plan[name], Result):
            rows.append((name, "skip", "", "unchanged"))
        else:
            rows.append((name, "run", duration(seconds[name]) if name in seconds else "", state.why))
    rows.append(("total", "", duration(sum(seconds.values())), "rough: on a CPU, expect half to twice that"))
    what = f"an update of version {request.saved.parent} in {workdir}" if request.saved.parent else workdir
    return f"Dry run for {what}: every check passed, and nothing was changed.\n{table(rows)}"


def _scratch(workdir: Path) -> tempfile.TemporaryDirectory[str]:
    """On the run's own disk: the system's temporary folder may be too small for the data."""
    parent = next(path for path in workdir.absolute().parents if path.exists())
    try:
        return tempfile.TemporaryDirectory(prefix=".dry_run-", dir=workdir if workdir.exists() else parent)
    except OSError as error:
        raise InputError(f"Cannot write to {workdir}: {error.strerror}. Choose another --workdir.") from error
