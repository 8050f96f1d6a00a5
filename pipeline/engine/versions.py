"""The models that a run has exported. Each is a run folder in `versions/`, of links to its stages."""

import dataclasses
import shutil
from collections.abc import Mapping

from components.core.errors import InputError
from pipeline.engine import migrate, stages
from pipeline.engine.copies import Copy
from pipeline.engine.folder import RunFolder, Saved, link_stage


@dataclasses.dataclass(frozen=True)
class Version:
    number: int
    saved: Saved
    stages: Mapping[str, Copy]

    def require_intact(self) -> None:
        for name, copy in self.stages.items():
            if damage := copy.damage(stages.get(name).spare):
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
    made = migrate.command_behind(export)
    found = _behind(export, folder, updated=bool(made.parent))
    domains = dict(found["ingest"].manifest.recipe.outside)
    saved = dataclasses.replace(made, domains=domains, defaults=saved.defaults)
    return Version(max(folder.versions(), default=0) + 1, saved, found)


def keep(folder: RunFolder, version: Version) -> None:
    place = folder.version(version.number).path
    if place.exists():
        return
    draft = RunFolder(place.with_name(".draft"))
    shutil.rmtree(draft.path, ignore_errors=True)
    for name, copy in version.stages.items():
        link_stage(copy.path, draft.path / name)
    draft.save(version.saved)
    draft.path.rename(place)


def restore(folder: RunFolder, number: int) -> None:
    """Puts a version's stages in place. What was there stays a version, or is set aside."""
    if current := in_use(folder):
        keep(folder, current)
        folder.mark_outdated("export", "the version that is being restored")
    version = stored(folder, number)
    folder.save(version.saved)
    others = [name for name in stages.NAMES if name not in version.stages]
    for name, copy in version.stages.items():
        here = folder.in_place(name)
        if not here or here.manifest.content != copy.manifest.content or here.damage():
            folder.install(name, folder.borrow(name, copy.path), others)
    folder.mark_current("export")


def _behind(export: Copy, folder: RunFolder, updated: bool) -> dict[str, Copy]:
    """The stages that an export was made from, in place or set aside, and its report."""
    found = {"export": export}
    for name in reversed(stages.NAMES[: stages.NAMES.index("export")]):
        recipes = [copy.manifest.recipe for copy in found.values()]
        # What an update inherited was made from earlier data.
        exempt = updated and not stages.get(name).inherited
        readers = [x for x in recipes if name in x.inputs and not (exempt and stages.get(x.stage).inherited)]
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
