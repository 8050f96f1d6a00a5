"""The tables of labels that a run was given. `labels/` has a copy of each, and the pictures it meant."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from components.core.files import atomic_write, file_digest, read_json, read_progress, write_json
from components.core.stage import PICTURES, Round
from components.data.tables import label_rounds
from pipeline.engine.folder import RunFolder


def name_of(table: Path) -> str:
    return file_digest(table)[:16] + table.suffix.lower()


def snapshot(table: Path, cache: Path) -> Round:
    """A labeling page may go on writing the table."""
    cache.mkdir(parents=True, exist_ok=True)
    draft = Path(shutil.copyfile(table, cache / f"table{table.suffix}"))
    return Round(draft.replace(cache / name_of(draft)), new=True, origin=table)


def files(folder: RunFolder, names: Sequence[str], new: Sequence[Round] = ()) -> list[Round]:
    """`new` are the tables that the run has no copy of yet."""
    given = {each.file.name: each for each in new}
    return [
        given.get(x) or Round(folder.labels / x, False, read_progress(folder.pictures_of(x)) or {})
        for x in names
    ]


def waiting(folder: RunFolder) -> list[Path]:
    """What `Run.label` has written."""
    table = folder.next_table
    return [table] if table.exists() and any(label_rounds.read(table, None)) else []


def keep(folder: RunFolder, names: Sequence[str], new: Sequence[Round], ingest: Path) -> None:
    """The run's own copies let the user's files change or go."""
    if names and (ingest / PICTURES).exists():
        folder.labels.mkdir(exist_ok=True)
        for name, pictures in zip(names, read_json(ingest / PICTURES), strict=True):
            write_json(folder.pictures_of(name), pictures)
    for each in new:
        with atomic_write(folder.labels / each.file.name) as file:
            file.write(each.file.read_bytes())
        each.file.unlink()


def clear_waiting(folder: RunFolder, names: Sequence[str]) -> None:
    """Once the run has its own copy, that table must not overrule later ones."""
    if (table := folder.next_table).exists() and name_of(table) in names:
        for file in (table, table.with_suffix(".html")):
            file.unlink(missing_ok=True)


def labeled_pictures(folder: RunFolder) -> set[bytes]:
    """The ids of the images that any table labels."""
    tables = files(folder, [path.name for path in folder.labels.glob("*")])
    names = [known_as[0] for each in tables for known_as in each.pictures.values()]
    names += [row.picture for table in waiting(folder) for row in label_rounds.read(table, None)]
    return set(map(bytes.fromhex, names))
