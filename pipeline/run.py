"""Searches for a cell that suits the target domain, trains it and exports the model.

  python -m pipeline.run --stage=all
  python -m pipeline.run --stage=all --source=catalog/ --target=field/ --workdir=runs/field
  python -m pipeline.run --stage=export --workdir=runs/field

The same command resumes an interrupted run. A preset replaces many of the defaults below.
"""

import sys

from components import cluster
from pipeline import entry, flags, stages, workers
from pipeline.driver import drive
from pipeline.dry_run import dry_run
from pipeline.folder import locked
from pipeline.plan import check
from pipeline.request import PresetOptions, RunOptions, resolve
from pipeline.summary import summarize


def sections() -> flags.Sections:
    return {"run": [RunOptions, PresetOptions], **stages.option_sections()}


@entry.command
def main(argv: list[str] | None = None) -> None:
    given = flags.parse(argv, sections(), __doc__)
    request, place = resolve(given), cluster.current()
    check(request, request.wanted, None)
    if RunOptions.from_flags(given).dry_run:
        print(dry_run(request))
    elif not place.chief:
        workers.follow(request)
    else:
        with locked(request.folder.path):
            if place.size == 1:
                plan = drive(request)
            else:
                with workers.leading(request) as announce:
                    plan = drive(request, announce)
            print(summarize(request, plan))


if __name__ == "__main__":
    sys.exit(main())
