"""The tables of labels that a run was given. `labels/` has a copy of each, and the pictures it meant."""

import dataclasses
import shutil
from pathlib import Path

from components.core.errors import InputError
from components.core.files import atomic_write, file_digest, read_json, write_json
from components.core.stage import PICTURES
from components.data import label_rounds
from pipeline.engine.request import Request


def with_table(request: Request, name: str) -> Request:
    path = Path(name).expanduser().absolute()
    if not path.is_file():
        raise InputError(f"--target_labels_from={name} is no file. Give the table that you filled in.")
    own = _name(path)
    if request.rounds[-1:] == (own,) and (request.folder.labels / own).exists():
        return request
    rounds = (*(each for each in request.rounds if each != own), own)
    return dataclasses.replace(request, rounds=rounds, tables=rounds, new_round=path)


def with_waiting(request: Request) -> Request:
    """What `Run.label` has written becomes a round."""
    table = request.folder.next_table
    if not table.exists() or not any(label_rounds.read(table, None)) or _name(table) in request.rounds:
        return request
    shutil.copyfile(table, request.folder.labels / _name(table))
    rounds = (*request.rounds, _name(table))
    return dataclasses.replace(request, rounds=rounds, tables=rounds)


def with_all(request: Request, in_use: list[str]) -> Request:
    """Also those that a restored version had not seen. Removing any but those `in_use` withdraws it."""
    tables = dict.fromkeys([*request.tables, *request.rounds])
    rounds = tuple(each for each in tables if each in in_use or (request.folder.labels / each).exists())
    return dataclasses.replace(request, rounds=rounds, tables=rounds)


def keep(request: Request, ingest: Path) -> None:
    """The run's own copies let the user's files change or go."""
    if request.reproduces or not request.rounds:
        return
    request.folder.labels.mkdir(exist_ok=True)
    if (ingest / PICTURES).exists():
        for name, pictures in zip(request.rounds, read_json(ingest / PICTURES), strict=True):
            write_json(request.folder.pictures_of(name), pictures)
    if request.new_round:
        with atomic_write(request.folder.labels / request.rounds[-1]) as file:
            file.write(request.new_round.read_bytes())


def clear_desk(request: Request) -> None:
    """Once the run has its own copy of what `Run.label` wrote, that must not overrule later tables."""
    if (table := request.folder.next_table).exists() and _name(table) in request.rounds:
        for file in (table, table.with_suffix(".html")):
            file.unlink(missing_ok=True)


def _name(table: Path) -> str:
    return file_digest(table)[:16] + table.suffix.lower()
