"""Reads JSON, JSON Lines and the exports of labeling tools as tables."""

import collections
import dataclasses
import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from components.core.errors import InputError
from components.data.decoding import crops
from components.data.tables import delimited
from components.data.tables.columns import FRAME, NoSuchColumn

SUFFIXES = (".json", ".jsonl", ".ndjson", ".labels")
MAX_BYTES = 2**28  # of a file that has to be read whole


@dataclasses.dataclass(frozen=True)
class Records:
    """Its first row names the keys. In a .json file, a row's number is that of its record."""

    path: Path
    encoding: str
    delimiter = ","

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        yield 0, self._keys
        for number, record in self._records():
            yield number, [_cell(record.get(key)) for key in self._keys]

    @functools.cached_property
    def _keys(self) -> list[str]:
        return list(dict.fromkeys(key for _, record in self._records() for key in record))

    def _records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, value in self._values():
            if not isinstance(value, dict):
                fault = NoSuchColumn if number == 1 else InputError  # a list of classes, say
                raise fault(f'line {number} is no record like {{"path": "a.jpg", "label": "cat"}}.')
            for record in _from_label_studio(value):
                yield number, record

    def _values(self) -> Iterator[tuple[int, Any]]:
        with delimited.opened(self.path, self.encoding) as file:
            if self.path.suffix.lower() not in (".json", ".labels") or (
                _is_record(file.readline(2**20)) and file.readline().strip()
            ):
                file.seek(0)
                yield from (
                    (number, _parsed(line, number)) for number, line in enumerate(file, 1) if line.strip()
                )
                return
            if self.path.stat().st_size > MAX_BYTES:
                raise InputError(
                    f"it is larger than the limit of {MAX_BYTES // 2**20} MiB. Save it as JSON Lines."
                )
            file.seek(0)
            whole = _parsed(file.read(), 1)
        if isinstance(whole, dict) and (known := _from_other_tools(whole)):
            whole = known
        elif isinstance(whole, dict):
            lists = [each for each in whole.values() if isinstance(each, list)]
            pairs = [
                (facts if isinstance(facts, dict) else {"label": facts}) | {"path": path}
                for path, facts in whole.items()
            ]
            whole = lists[0] if len(lists) == 1 and isinstance(next(iter(lists[0]), 0), dict) else pairs
        yield from enumerate(whole if isinstance(whole, list) else [whole], 1)


def chosen(cell: str) -> list[str]:
    """The labels in a cell, where Label Studio writes several as {"choices": [...]}."""
    if cell.startswith('{"choices"') and _is_record(cell):
        choices = json.loads(cell)["choices"]
        return list(map(_cell, choices if isinstance(choices, list) else [choices]))
    if cell.startswith('{"') and _is_record(cell):
        raise InputError(f"the label {cell[:80]} is a record. Give each image the name of one class.")
    return [cell]


def branches(cell: str) -> list[list[str]]:
    """Those in a cell, where Label Studio writes [{"taxonomy": [["animal", "cat"]]}]."""
    if not cell.startswith('[{"taxonomy"'):
        return []
    try:
        return [list(map(_cell, each)) for part in json.loads(cell) for each in part["taxonomy"] if each]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"the label {cell[:80]} is no taxonomy as Label Studio writes them.") from None


def _is_record(text: str) -> bool:
    try:
        return isinstance(_parsed(text, 1), dict)
    except InputError:
        return False


def _parsed(text: str, line: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        place = line + getattr(error, "lineno", 1) - 1 if "\n" in text.rstrip() else line
        raise InputError(f"line {place} is not JSON: {getattr(error, 'msg', error)}.") from None


def _cell(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(each, str | int) for each in value):
        return json.dumps({"choices": value}) if value else ""
    if value is None or isinstance(value, str):
        return (value or "").strip()
    return json.dumps(value)


def _from_other_tools(whole: dict[str, Any]) -> list[dict[str, Any]] | None:
    """FiftyOne's labels.json, COCO and Edge Impulse's info.labels."""
    try:
        if isinstance(whole.get("labels"), dict) and "classes" in whole:
            given = {x: y.get("label") if isinstance(y, dict) else y for x, y in whole["labels"].items()}
            classes: dict[Any, Any] = dict(enumerate(whole["classes"] or ()))
            return [{"path": path, "label": classes.get(label, label)} for path, label in given.items()]
        if {"images", "annotations"} <= whole.keys():
            return list(_from_coco(whole))
        if {"version", "files"} <= whole.keys():
            return [
                {
                    "path": x["path"],
                    "label": x["label"].get("label"),
                    "split": x.get("category", "").replace("split", ""),
                }
                for x in whole["files"]
            ]
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise InputError(f"it is not as FiftyOne, COCO or Edge Impulse write labels ({error!r}).") from None
    return None


def _from_coco(whole: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A record for each box or, if there is none, for each image."""
    classes, own = {x["id"]: x["name"] for x in whole.get("categories", ())}, collections.defaultdict(list)
    for each in whole["annotations"]:
        own[each["image_id"]].append(each)
    boxed = any(each.get("bbox") for each in whole["annotations"])
    for image in whole["images"]:
        if not boxed:
            yield {
                "path": image["file_name"],
                "label": sorted({classes[x["category_id"]] for x in own[image["id"]]}),
            }
        # A crowd's box holds many objects.
        for each in (x for x in own[image["id"]] if x.get("bbox") and not x.get("iscrowd")):
            box = zip(
                (*crops.COLUMNS, *FRAME),
                (*each["bbox"], image.get("width"), image.get("height")),
                strict=True,
            )
            label = None if not classes or each.get("category_id") is None else classes[each["category_id"]]
            yield {"path": image["file_name"], "label": label, **dict(box)}


def _from_label_studio(task: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A record for each annotation of a task; predictions are no labels. Other records stay as they are."""
    if not isinstance(task.get("data"), dict) or not isinstance(task.get("annotations"), list):
        yield task
        return
    try:
        answers = [
            _answer([part.get("value", {}) for part in each["result"]])
            for each in task["annotations"]
            if not each.get("was_cancelled")
        ]
    except (KeyError, TypeError, AttributeError):
        raise InputError(
            f"the annotations of task {task.get('id')} are not as Label Studio writes them."
        ) from None
    for choices in answers or [[]]:
        yield task["data"] | {"label": choices}


def _answer(values: list[dict[str, Any]]) -> list[Any]:
    """In the form that Label Studio's shorter exports have."""
    choices = [choice for value in values for choice in value.get("choices", ())]
    return choices or [{"taxonomy": each["taxonomy"]} for each in values if each.get("taxonomy")]
