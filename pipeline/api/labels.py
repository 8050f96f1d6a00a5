"""Labeling in rounds, in a table that the run holds until its next update."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

from PIL import Image

from components.core.errors import InputError
from components.core.records import Card
from components.data.classes import class_key
from components.data.store import NO_LABEL, Dataset
from components.data.tables import picks_table
from components.data.tables.label_rounds import Finder, Row
from pipeline.api import commands
from pipeline.engine.folder import RunFolder


class Pick(str):
    """An image's path, with the `image` as the run has stored it, and a class as the `suggestion`."""

    image: Image.Image
    suggestion: str


def pick(folder: RunFolder, count: int) -> list[Pick]:
    folder.labels.mkdir(exist_ok=True)
    before, data = len(picks_table.kept(folder.next_table)), Dataset(folder.path / "ingest")
    commands.run({"workdir": folder.path, "count": count, "output": folder.next_table}, "pipeline.label")
    places = {each.hex(): at for at, each in enumerate(data.ids("target").tolist())}
    paths = data.paths("target")
    images = data.largest.everything("target").images
    picks = []
    for row in picks_table.read(folder.next_table)[before:]:
        picks.append(each := Pick(paths[places[row.picture]]))
        each.image = Image.fromarray(images[places[row.picture]])
        each.suggestion = picks_table.as_name(row.others[picks_table.SUGGESTION])
    return picks


def label(folder: RunFolder, labels: Mapping[Any, Any]) -> None:
    """Keeps all of them, or none."""
    if not hasattr(labels, "items"):
        raise InputError("Give the labels as a dictionary, from each image's path to its class.")
    data = Dataset(folder.path / "ingest")
    trained = Card.read(folder.path / "export").classes
    classes, paths, ids = [*data.classes, *trained], data.paths("target"), data.ids("target")
    keys, finder = {class_key(name): at for at, name in enumerate(classes)}, Finder(paths)
    rows = {row.picture or row.path: row for row in picks_table.read(folder.next_table)}
    for line, (path, name) in enumerate(labels.items(), 1):
        written = os.fspath(path) if isinstance(path, os.PathLike) else str(path)
        given = Row(line, written, "" if name is None else str(name), None)
        at = finder.find(given)
        name = "" if given.class_among(keys, classes) == NO_LABEL else given.label
        row = rows.get(ids[at].hex()) or picks_table.blank(paths[at], ids[at], None)
        remark = {picks_table.REMARK: "" if name else picks_table.SKIPPED}
        rows[row.picture] = dataclasses.replace(row, label=name, others={**row.others, **remark})
    picks_table.write(folder.next_table, list(rows.values()))
