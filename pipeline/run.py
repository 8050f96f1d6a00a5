"""Searches for a cell that suits the target domain, trains it and exports the model.

  python -m pipeline.run --stage=all
  python -m pipeline.run --stage=all --source=catalog/ --target=field/ --workdir=runs/field
  python -m pipeline.run --stage=export --workdir=runs/field

The same command resumes an interrupted run. A preset replaces many of the defaults below.
"""

import sys

from components.core import cluster, console
from pipeline.engine import child, entry, flags, stages, workers
from pipeline.engine.driver import drive
from pipeline.engine.dry_run import dry_run
from pipeline.engine.folder import locked
from pipeline.engine.plan import check
from pipeline.engine.request import PresetOptions, RunOptions, resolve
from pipeline.engine.summary import summarize


def sections() -> flags.Sections:
    return {"run": [RunOptions, PresetOptions], **stages.option_sections()}


@entry.command
def main(argv: list[str] | None = None) -> None:
    child.end_with_parent()
    given = flags.parse(argv, sections(), __doc__)
    request, place = resolve(given, child.reproduced_run()), cluster.current()
    check(request, request.wanted, None)
    if RunOptions.from_flags(given).dry_run:
        console.show(dry_run(request))
    elif not place.chief:
        workers.follow(request)
    else:
        with locked(request.folder.path):
            if place.size == 1:
                plan = drive(request)
            else:
                with workers.leading(request) as announce:
                    plan = drive(request, announce)
            console.show(summarize(request, plan))


if __name__ == "__main__":
    sys.exit(main())
