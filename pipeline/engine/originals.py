"""Keeps each export as it was made, out of reach of what people do to `export/`. Versions link to that."""

import os
import shutil
from pathlib import Path

from pipeline.engine import manifest
from pipeline.engine.copies import Copy
from pipeline.engine.folder import OUTDATED, RunFolder, link_stage


def of(folder: RunFolder, export: Copy) -> Copy:
    """The original, or else the export itself."""
    return Copy(place, export.manifest) if (place := _place(folder, export)).exists() else export


def secure(folder: RunFolder, export: Copy) -> None:
    """Afterwards `export` shares no file with anything else."""
    if not (place := _place(folder, export)).exists() and not export.damage():
        shutil.rmtree(draft := place.with_name("draft"), ignore_errors=True)
        link_stage(export.path, draft)
        draft.rename(place)
    for file in (export.path / name for name in (*export.manifest.checksums, manifest.FILE)):
        if file.is_file() and file.stat().st_nlink > 1:
            folder.originals.mkdir(exist_ok=True)
            shutil.copy2(file, draft := folder.originals / "unshared")
            with draft.open("ab") as copy:
                os.fsync(copy.fileno())
            draft.replace(file)


def tidy(folder: RunFolder) -> None:
    """An export that was set aside untouched gives way to its original, which takes no further space."""
    in_place = folder.in_place("export")
    for copy in (each for each in folder.copies("export") if each.path.parent == folder.shelf):
        files = {x.relative_to(copy.path).as_posix() for x in copy.path.rglob("*") if x.is_file()}
        untouched = files - {manifest.FILE, OUTDATED} == set(copy.manifest.checksums)
        if _place(folder, copy).exists() and untouched and not copy.damage():
            shutil.rmtree(copy.path)
            link_stage(_place(folder, copy), copy.path)
    for place in folder.originals.glob("*"):
        if not in_place or place != _place(folder, in_place):
            shutil.rmtree(place) if place.is_dir() else place.unlink()


def _place(folder: RunFolder, export: Copy) -> Path:
    return folder.originals / export.manifest.content[:16]
