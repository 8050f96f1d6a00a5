"""The tables of labels that a run was given. `labels/` has a copy of each, and the pictures it meant."""

import dataclasses
from pathlib import Path

from components.core.errors import InputError
from components.core.files import atomic_write, file_digest, read_json, write_json
from components.core.stage import PICTURES
from pipeline.engine.request import Request


def with_table(request: Request, name: str) -> Request:
    path = Path(name).expanduser().absolute()
    if not path.is_file():
        raise InputError(f"--target_labels_from={name} is no file. Give the table that you filled in.")
    own = file_digest(path)[:16] + path.suffix.lower()
    if request.rounds[-1:] == (own,) and (request.folder.labels / own).exists():
        return request
    rounds = (*(each for each in request.rounds if each != own), own)
    return dataclasses.replace(request, rounds=rounds, tables=rounds, new_round=path)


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
    if request.new_round == (table := request.folder.next_table.absolute()):
        for file in (table, table.with_suffix(".html")):
            file.unlink(missing_ok=True)
