"""Searches for a network that suits the target domain, trains it and exports the model.

  python -m pipeline.run --stage=all
  python -m pipeline.run --stage=all --source=catalog/ --target=field/ --workdir=runs/field
  python -m pipeline.run --workdir=runs/field --target_labels_from=picks.csv

The same command resumes an interrupted run.
"""

import dataclasses
import sys
import time

from components.core import cluster, console
from pipeline.engine import child, entry, flags, migrate, stages, updates, versions, workers
from pipeline.engine.driver import drive
from pipeline.engine.dry_run import dry_run
from pipeline.engine.folder import locked
from pipeline.engine.plan import check
from pipeline.engine.request import PresetOptions, RunOptions, resolve
from pipeline.engine.summary import summarize
from pipeline.engine.timing import Clock
from pipeline.presets import default_presets

MAIN_FLAGS = (
    *("source", "target", "workdir", "stage", "preset", "target_labels", "max_minutes", "max_latency_ms"),
    *("max_megabytes", "choose"),
    *("target_labels_from", "update", "require_verdict", "threads"),
)


def sections() -> flags.Sections:
    return {"run": [RunOptions, PresetOptions], **stages.option_sections()}


@entry.command
def main(argv: list[str] | None = None) -> None:
    started = time.monotonic()
    child.end_with_parent()
    given = flags.parse(argv, sections(), __doc__, MAIN_FLAGS, default_presets())
    request, place = resolve(given, child.reproduced_run()), cluster.current()
    child.tell_parent(workdir=str(request.folder.path.absolute()))
    check(request, request.wanted, None)
    clock = Clock(None if request.reproduces else request.options.get("max_minutes"), started)
    if RunOptions.from_flags(given).dry_run:
        with migrate.view(request.folder, request.flags) as folder:
            console.show(dry_run(dataclasses.replace(request, folder=folder), given, request.folder.path))
    elif not place.chief:
        workers.follow(request)
    else:
        migrate.upgrade(request.folder, request.flags)
        with locked(request.folder.path):
            request, parent = updates.settled(request, given, request.folder.cache)
            if parent:
                versions.keep(request.folder, parent)
            if place.size == 1:
                plan = drive(request, clock)
            else:
                with workers.leading(request) as announce:
                    plan = drive(request, clock, announce)
            console.show(summarize(request, plan))


if __name__ == "__main__":
    sys.exit(main())
