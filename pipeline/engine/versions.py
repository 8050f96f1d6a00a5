"""The models that a run has exported. Each is a run folder in `versions/`, of links to its stages."""

import dataclasses
import shlex
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from components.core.errors import InputError
from components.core.options import each_of
from pipeline.engine import flags, migrate, originals, stages
from pipeline.engine.copies import Copy
from pipeline.engine.folder import RunFolder, Saved, link_stage


@dataclasses.dataclass(frozen=True)
class Version:
    number: int
    saved: Saved
    stages: Mapping[str, Copy]

    def require_intact(self, besides: Collection[str] = ()) -> None:
        for name, copy in self.stages.items():
            if name not in besides and (damage := copy.damage(stages.get(name).spare)):
                raise InputError(f"Version {self.number} cannot be used: {damage[0]} in {copy.path.parent}.")


def stored(folder: RunFolder, number: int) -> Version:
    place = folder.version(number)
    saved, found = place.saved(), {name: copy for name in stages.NAMES if (copy := place.in_place(name))}
    if saved is None or "export" not in found:
        raise InputError(
            f"Version {number} is missing from {place.path.parent}. Put it back, or choose another --workdir."
        )
    return Version(number, saved, found)


def in_use(folder: RunFolder) -> Version | None:
    """That of the export in place. It may not be in `versions/` yet."""
    export, saved = folder.in_place("export"), folder.saved()
    if export is None or saved is None:
        return None
    for number, place in folder.versions().items():
        if (kept := place.in_place("export")) and kept.manifest.content == export.manifest.content:
            return stored(folder, number)
    # run.json is of the last command, which need not have come as far as an export.
    export = originals.of(folder, export)
    made = _with_paths(migrate.command_behind(export), saved)
    found = _behind(export, folder, made.parent)
    domains = dict(found["ingest"].manifest.recipe.outside)
    saved = dataclasses.replace(made, domains=domains, defaults=saved.defaults)
    return Version(max(folder.versions(), default=0) + 1, saved, found)


def being_replaced(folder: RunFolder) -> Version | None:
    """The version that the last command was updating, for a run that has lost its export."""
    saved = folder.saved()
    return (
        stored(folder, saved.parent) if saved and saved.parent in folder.versions() and saved.parent else None
    )


def keep(folder: RunFolder, version: Version) -> None:
    if export := folder.in_place("export"):
        originals.secure(folder, export)
    place = folder.version(version.number).path
    if place.exists():
        return
    draft = RunFolder(place.with_name(".draft"))
    shutil.rmtree(draft.path, ignore_errors=True)
    for name, copy in version.stages.items():
        link_stage((originals.of(folder, copy) if name == "export" else copy).path, draft.path / name)
    draft.save(version.saved)
    draft.path.rename(place)
    if export:  # one that was edited has no original, and so was linked just now
        originals.secure(folder, export)


def restore(folder: RunFolder, number: int) -> None:
    """Puts a version's stages in place. What was there stays a version, or is set aside.

    Labels that came after it wait for the next update.
    """
    if current := in_use(folder):
        keep(folder, current)
        folder.mark_outdated("export", "the version that is being restored")
    version, last = stored(folder, number), folder.saved()
    assert last, "it has versions"
    tables = list(dict.fromkeys([*version.saved.rounds, *last.tables, *last.rounds]))
    folder.save(dataclasses.replace(_with_paths(version.saved, last), tables=tables))
    others = [name for name in stages.NAMES if name not in version.stages]
    for name, copy in version.stages.items():
        here = folder.in_place(name)
        if not here or here.manifest.content != copy.manifest.content or here.damage():
            borrowed = Copy(folder.borrow(name, copy.path), copy.manifest)
            if name == "export":
                originals.secure(folder, borrowed)
            folder.install(name, borrowed.path, others)
    folder.mark_current("export")
    originals.tidy(folder)


def free(folder: RunFolder, kept: int) -> list[int]:
    """Removes all but the newest versions and the one in use, with what was set aside of them."""
    current = in_use(folder)
    if current:
        keep(folder, current)
    numbers = list(folder.versions())
    freed = [number for number in numbers[:-kept] if not current or number != current.number]
    needed = {copy.manifest.content for copy in current.stages.values()} if current else set()
    for place in map(folder.version, freed):
        own = {copy.manifest.content for name in stages.NAMES if (copy := place.in_place(name))} - needed
        aside = [
            copy for name in stages.NAMES for copy in folder.copies(name) if copy.path.parent == folder.shelf
        ]
        for path in (*(copy.path for copy in aside if copy.manifest.content in own), place.path):
            shutil.rmtree(draft := folder.path / ".freed", ignore_errors=True)
            shutil.rmtree(path.rename(draft))  # so that a kill leaves no half of it
    return freed


def _with_paths(made: Saved, last: Saved) -> Saved:
    """An export names its files only by their last parts, and those of a version may be gone."""
    paths = (flag for flag, each in stages.options().items() if each.path)
    lost = {
        flag: last.options[flag]
        for flag in paths
        if (own := made.options.get(flag)) and last.options.get(flag)
        if not all(Path(x).is_absolute() and Path(x).exists() for x in each_of(own))
        if all(Path(x).is_absolute() for x in each_of(last.options[flag]))
    }
    places, words = lost | {"workdir": shlex.split(last.command)[-1].partition("=")[2]}, list[str]()
    for word in shlex.split(made.command):
        flag = word.partition("=")[0][2:]
        words += flags.arguments({flag: places[flag]}) if flag in places else [word]
    command = shlex.join(dict.fromkeys(words))
    given = {flag: lost.get(flag, value) for flag, value in made.flags.items()}
    return dataclasses.replace(made, command=command, flags=given, options=made.options | lost)


def _behind(export: Copy, folder: RunFolder, parent: int | None) -> dict[str, Copy]:
    """The stages that an export was made from, in place or set aside, and its report."""
    found = {"export": export}
    for name in reversed(stages.NAMES[: stages.NAMES.index("export")]):
        recipes = [copy.manifest.recipe for copy in found.values()]
        # What an update inherited was made from earlier data.
        kept = [x for x in recipes if parent and stages.get(x.stage).inherited and not x.updates(parent)]
        readers = [x for x in recipes if name in x.inputs and (x not in kept or stages.get(name).inherited)]
        if not readers:
            continue
        for copy in folder.copies(name):
            sound = copy.finished and not copy.damage(stages.get(name).spare)
            if sound and all(copy.read_by(each.stage) == each.inputs[name] for each in readers):
                found[name] = copy
                break
        else:
            raise InputError(
                f"The {name} stage behind the export in {folder.path} is gone or altered. Repeat the run's "
                "command, without --update or --target_labels_from, to make it again."
            )
    for copy in folder.copies("report"):
        if copy.finished and copy.manifest.recipe.inputs.get("export") == export.manifest.content:
            found.setdefault("report", copy)
    return {name: found[name] for name in stages.NAMES if name in found}
