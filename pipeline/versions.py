"""Lists the models that a run has exported, brings one back, or frees old ones.

python -m pipeline.versions --workdir=runs/field
python -m pipeline.versions --workdir=runs/field --restore=1
python -m pipeline.versions --workdir=runs/field --keep=2
"""

import sys
import time
from pathlib import Path

from components.core.console import say, show
from components.core.errors import InputError
from components.core.options import Options, option
from components.core.records import Card, Trained
from components.core.text import percent, printable, size, table
from components.data.store import Dataset
from components.quality import verdict
from pipeline.engine import entry, flags, migrate, versions
from pipeline.engine.folder import RunFolder, locked
from pipeline.engine.versions import Version


class VersionsOptions(Options):
    """The run, and the version to bring back."""

    workdir: str | None = option(None, "The run folder.")
    restore: int | None = option(
        None,
        "Puts this version's export, report and options back in place. No version or label is lost.",
        low=1,
    )
    keep: int | None = option(
        None,
        "Frees all versions but so many of the newest and the one in use, and all that they do not need.",
        low=1,
    )


SECTIONS: flags.Sections = {"versions": [VersionsOptions]}
_HEADER = (
    *("version", "exported", "from", "target images", "labels", "verdict", "test accuracy"),
    *("ms", "size", "network"),
)


@entry.command
def main(argv: list[str] | None = None) -> None:
    options = VersionsOptions.from_flags(flags.parse(argv, SECTIONS, __doc__))
    folder = RunFolder(Path(options.workdir or "").expanduser())
    if not options.workdir or folder.saved() is None:
        raise InputError("Name a run's folder, as in --workdir=runs/field.")
    if options.restore or options.keep:
        migrate.upgrade(folder)
        with locked(folder.path):
            _change(folder, options)
    with migrate.view(folder) as seen:
        current = versions.in_use(seen)
        rows = [(*_row(each), "in use" * (each == current)) for each in _all(seen).values()]
    show(table([(*_HEADER, ""), *rows]))


def _change(folder: RunFolder, options: VersionsOptions) -> None:
    found = _all(folder)
    if options.restore:
        if options.restore not in found:
            raise InputError(f"--restore={options.restore}: the versions are {', '.join(map(str, found))}.")
        versions.restore(found[options.restore])
        say(f"Version {options.restore} is in {folder.path / 'export'} again.")
    if options.keep:
        freed = versions.free(folder, options.keep)
        say(f"Freed the versions {', '.join(map(str, freed))}." if freed else "No version is to be freed.")


def _all(folder: RunFolder) -> dict[int, Version]:
    if not (found := versions.of(folder)):
        raise InputError(f"{folder.path} has no export yet.")
    return found


def _row(version: Version) -> tuple[str, ...]:
    results = version.stages
    if not all(x in results and not results[x].damage() for x in ("ingest", "retrain", "evaluate", "export")):
        return str(version.number), "its files are damaged", *[""] * (len(_HEADER) - 2)
    data = Dataset(results["ingest"].path)
    test = (card := Card.read(results["export"].path)).test
    judged = verdict.stored(results["evaluate"].path)
    return (
        str(version.number),
        time.strftime("%Y-%m-%d %H:%M", time.localtime(results["export"].finished_at)),
        str(version.saved.parent or ""),
        f"{len(data.everything('target')):,}",
        f"{data.summary.target.labeled:,}",
        judged.verdict if judged else "",
        f"{percent(test['accuracy'])} of {test['count']:,}" if test["count"] else "",
        f"{card.latency['median_ms']:.2f}",
        size(card.bytes),
        printable(Trained.read(results["retrain"].path).title),
    )


if __name__ == "__main__":
    sys.exit(main())
