"""Every export of a run is a version: a record of its options, and of its stages' results in the store."""

import dataclasses
import functools
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from msgspec.structs import replace

from components.core.errors import InputError
from components.core.options import each_of
from components.data.store import Dataset
from pipeline.engine import rounds, stages
from pipeline.engine.folder import RunFolder
from pipeline.engine.manifest import Saved
from pipeline.engine.store import Result


@dataclasses.dataclass(frozen=True)
class Version:
    folder: RunFolder
    number: int
    saved: Saved

    @functools.cached_property
    def stages(self) -> dict[str, Result]:
        found = {
            x: self.folder.store.get(self.saved.stages[x]) for x in stages.NAMES if x in self.saved.stages
        }
        return {stage: result for stage, result in found.items() if result}

    def require_intact(self, besides: Collection[str] = ()) -> None:
        for name in (name for name in self.saved.stages if name not in besides):
            for damage in self.stages[name].damage() if name in self.stages else [f"{name} is missing"]:
                raise InputError(
                    f"Version {self.number} cannot be used: {damage} in {self.folder.store.path}."
                )


def of(folder: RunFolder) -> dict[int, Version]:
    """The oldest first."""
    places = (path.parent for path in folder.versions.glob(f"*/{Saved.FILE}"))
    numbered = sorted((int(place.name), place) for place in places if place.name.isdecimal())
    return {
        number: Version(folder, number, saved) for number, x in numbered if (saved := RunFolder(x).saved())
    }


def in_use(folder: RunFolder) -> Version | None:
    """That of the export in place."""
    export = folder.in_place("export")
    return _exporting(folder, export) if export else None


def keep(folder: RunFolder, saved: Saved, results: Mapping[str, Result], number: int | None = None) -> None:
    """Records an export as a new version, or brings its record up to date."""
    known = _exporting(folder, results["export"])
    place = folder.versions / str(number or (known.number if known else max(of(folder), default=0) + 1))
    before = known.saved.stages if known else {}
    names = {stage: result.name for stage, result in results.items()}
    for name, result in results.items():  # links, for people to open
        if result.name != before.get(name) or not (place / name).exists():
            result.copy_to(place / name)
    kept = {name: each for name, each in before.items() if name == "report"}
    replace(saved, stages=dict(sorted((kept | names).items()))).write(place)


def restore(version: Version) -> None:
    """Labels that came after it wait for the next update, and data that has moved keeps its new place."""
    version.require_intact()
    folder, own = version.folder, version.saved
    last = folder.saved() or own
    moved = {
        flag: last.options[flag]
        for flag, option in stages.options().items()
        if option.path and _is_gone(own.options.get(flag)) and last.options.get(flag)
    }
    flags = {flag: moved.get(flag, value) for flag, value in own.flags.items()}
    tables = list(dict.fromkeys([*own.rounds, *last.tables, *last.rounds]))
    folder.adopt()
    folder.save(replace(own, flags=flags, options=own.options | moved, tables=tables, stages={}))
    folder.show(version.stages)


def free(folder: RunFolder, kept: int) -> list[int]:
    """Removes all but the newest versions and the one in use, and then whatever nothing points to."""
    current = in_use(folder)
    freed = [number for number in list(of(folder))[:-kept] if not current or number != current.number]
    for place in (folder.versions / str(number) for number in freed):
        (place / Saved.FILE).unlink()
    for place in folder.versions.glob("*/"):
        if place.name.isdecimal() and place.is_dir() and not (place / Saved.FILE).exists():
            shutil.rmtree(place)
    marked = {name for version in of(folder).values() for name in version.saved.stages.values()}
    marked |= {result.name for name in stages.NAMES if (result := folder.in_place(name))}
    # A labeled image may be in no other place.
    labeled = rounds.labeled_pictures(folder)
    ingests = (each for each in folder.store.results("ingest") if not each.damage())
    for ingest in sorted(ingests, key=lambda each: each.name not in marked):
        if held := labeled.intersection(Dataset(ingest.path).ids("target").tolist()):
            marked.add(ingest.name)
            labeled -= held
    folder.store.sweep(marked)
    return freed


def _exporting(folder: RunFolder, export: Result) -> Version | None:
    return next(
        (each for each in of(folder).values() if each.saved.stages.get("export") == export.name), None
    )


def _is_gone(value: str | list[str] | None) -> bool:
    return any(each and Path(each).is_absolute() and not Path(each).exists() for each in each_of(value))
