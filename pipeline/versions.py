"""Lists the models that a run has exported through its updates, brings one back, or frees old ones.

python -m pipeline.versions --workdir=runs/field
python -m pipeline.versions --workdir=runs/field --restore=1
python -m pipeline.versions --workdir=runs/field --keep=2
"""

import dataclasses
import sys
import time
from pathlib import Path

from components.assessment import verdict
from components.core.console import say, show
from components.core.errors import InputError
from components.core.files import read_json
from components.core.options import Options, option
from components.core.text import percent, table
from components.data.store import Dataset
from pipeline.engine import entry, flags, migrate, versions
from pipeline.engine.folder import RunFolder, locked
from pipeline.engine.versions import Version


@dataclasses.dataclass(frozen=True)
class VersionsOptions(Options):
    """The run, and the version to bring back."""

    workdir: str | None = option(None, "The run folder.")
    restore: int | None = option(
        None,
        "Puts this version's export, report and options back in place. No version or label is lost.",
        low=1,
    )
    keep: int | None = option(
        None, "Frees all versions but so many of the newest, and the one in use.", low=1
    )


SECTIONS: flags.Sections = {"versions": [VersionsOptions]}


@entry.command
def main(argv: list[str] | None = None) -> None:
    options = VersionsOptions.from_flags(flags.parse(argv, SECTIONS, __doc__))
    folder = RunFolder(Path(options.workdir or "").expanduser())
    if not options.workdir or folder.saved() is None:
        raise InputError("Name a run's folder, as in --workdir=runs/field.")
    if options.restore:
        with migrate.view(folder) as seen:
            found, _ = _all(seen)
            if options.restore not in found:
                raise InputError(
                    f"--restore={options.restore}: the versions are {', '.join(map(str, found))}."
                )
            found[options.restore].require_intact()
        migrate.upgrade(folder)
        with locked(folder.path):
            versions.restore(folder, options.restore)
        say(f"Version {options.restore} is in {folder.path / 'export'} again.")
    if options.keep is not None:
        migrate.upgrade(folder)
        with locked(folder.path):
            freed = versions.free(folder, options.keep)
        say(f"Freed the versions {', '.join(map(str, freed))}." if freed else "No version is to be freed.")
    with migrate.view(folder) as seen:
        found, current = _all(seen)
        rows = [(*_row(each), "in use" * (number == current)) for number, each in found.items()]
    header = ("version", "exported", "from", "target images", "labels", "verdict", "test accuracy", "")
    show(table([header, *rows]))


def _all(folder: RunFolder) -> tuple[dict[int, Version], int | None]:
    found = {number: versions.stored(folder, number) for number in folder.versions()}
    if current := versions.in_use(folder):
        found[current.number] = current
    if not found:
        raise InputError(f"{folder.path} has no export yet.")
    return found, current.number if current else None


def _row(version: Version) -> tuple[str, ...]:
    export, data = version.stages["export"], Dataset(version.stages["ingest"].path)
    card = read_json(export.path / "model.json")
    test, evaluated = card["test"], version.stages["evaluate"].path
    return (
        str(version.number),
        time.strftime("%Y-%m-%d %H:%M", time.localtime(export.manifest.finished_at)),
        str(version.saved.parent or ""),
        f"{len(data.everything('target')):,}",
        f"{data.summary['target']['labeled']:,}",
        verdict.read(evaluated)["verdict"] if (evaluated / verdict.FILE).exists() else "",
        f"{percent(test['accuracy'])} of {test['count']:,}" if test["count"] else "",
    )


if __name__ == "__main__":
    sys.exit(main())
