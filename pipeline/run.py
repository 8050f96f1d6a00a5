"""Searches for a network that suits the target domain, trains it and exports the model.

  python -m pipeline.run --stage=all
  python -m pipeline.run --stage=all --source=catalog/ --target=field/ --workdir=runs/field
  python -m pipeline.run --workdir=runs/field --target_labels_from=picks.csv

The same command resumes an interrupted run.
"""

import json
import sys
import time

from components.core import cluster, console
from components.core.errors import GateError
from pipeline.engine import child, entry, flags, migrate, stages, summary, updates, workers
from pipeline.engine.driver import check, drive
from pipeline.engine.dry_run import dry_run
from pipeline.engine.folder import locked
from pipeline.engine.plan import Planner
from pipeline.engine.request import PresetOptions, RunOptions, resolve
from pipeline.presets import default_presets


def sections() -> flags.Sections:
    return {"run": [RunOptions, PresetOptions], **stages.option_sections()}


@entry.command
def main(argv: list[str] | None = None) -> None:
    started = time.monotonic()
    child.end_with_parent()
    given = flags.parse(argv, sections(), __doc__, default_presets())
    request, run = resolve(given, child.reproduced()), RunOptions.from_flags(given)
    folder = request.folder
    child.tell_parent(workdir=str(folder.path.absolute()))
    check(request, {})
    workers.check(request)
    if run.dry_run:
        with migrate.view(folder) as seen:
            text = dry_run(resolve(given | {"workdir": str(seen.path)}), given, folder.path)
        console.show(json.dumps({"plan": text}) if run.json else text)
    elif not cluster.current().chief:
        workers.follow(request)
    else:
        migrate.upgrade(folder)
        with locked(folder.path):
            request = updates.settled(resolve(given, request.reproduces), given, folder.cache)
            try:
                if cluster.current().size == 1:
                    plan = drive(request, started)
                else:
                    with workers.leading(request) as announce:
                        plan = drive(request, started, announce)
            except GateError:
                if run.json:  # a script wants the verdict that stopped the export
                    console.show(summary.outcome(request, Planner(request, folder.cache).plan()))
                raise
            console.show((summary.outcome if run.json else summary.summarize)(request, plan))
            faults = [f"{name} is withheld: {why}" for name, why in summary.withheld(request, plan).items()]
            if faults and "export" in request.wanted and not request.reproduces:
                raise GateError("\n".join([*faults, "The other files are exported."]))


if __name__ == "__main__":
    sys.exit(main())
