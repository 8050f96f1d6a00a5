"""Stores what the user's own model says of the target's images."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from components.core.errors import InputError
from components.core.files import file_digest
from components.data.classes import class_key
from components.data.store import BASELINE, BASELINE_ODDS, NO_CLASS, NO_LABEL, Dataset
from components.data.tables import label_rounds
from components.data.tables.label_rounds import Finder, Row
from components.ingest import IngestOptions

_ANSWERS = re.compile(r"(y_?)?(pred(icted|iction)?|answer)s?([\W_]?(label|class))?", re.IGNORECASE)


def digest(options: IngestOptions) -> str:
    """Also refuses what is no table, before any image is decoded."""
    with _rows(options) as rows:
        if not (row := next((each for each in rows if each.label or each.others), None)):
            raise InputError("it has no answer. Give the columns path and label, or path and p_<class>.")
        for name in filter(_ANSWERS.fullmatch, row.others):
            raise InputError(f"its column {name!r} seems to hold the answers. Name that one alone `label`.")
        return file_digest(Path(options.baseline or ""))


def write(options: IngestOptions, data: Dataset) -> Iterator[str]:
    """Yields warnings. A row of no stored image is a copy, a skipped file or more than the run has."""
    paths, classes = data.paths("target"), {class_key(name): at for at, name in enumerate(data.classes)}
    finder, fits, cut = Finder(paths), np.zeros(len(paths), int), bool(options.target_classes)
    answers, odds, fault = np.full(len(paths), NO_LABEL, np.int32), None, None
    with _rows(options) as rows:
        for row in rows:
            try:
                at = finder.find(row)
            except InputError as error:
                fault = fault or error
                continue
            if (fit := finder.agreement(row)) < fits[at]:  # it has only the name in common
                continue
            if (own := _odds(row, classes, cut)) is not None:
                odds = np.zeros((len(paths), len(classes)), np.float32) if odds is None else odds
                odds[at] = own
            answer = _answer(row, own, classes, data, cut)
            if fit == fits[at] and answer != answers[at]:
                raise InputError(f"line {row.line} is a second, other answer for {paths[at]}.")
            fits[at], answers[at] = fit, answer
        if not (answers >= 0).any():
            raise fault or InputError("it gives no image a class. Name the columns label, or p_<class>.")
    np.save(data.folder / "target" / BASELINE, answers)
    if odds is not None:
        np.save(data.folder / "target" / BASELINE_ODDS, odds)
    if missing := np.count_nonzero(answers == NO_LABEL):
        yield f"--baseline has no answer for {missing:,} of the target's images. The others are compared."


def _odds(row: Row, classes: dict[str, int], cut: bool) -> np.ndarray | None:
    """Classes without a column share the rest, as from a model of two classes that gives one number."""
    keys = {class_key(name.removeprefix("p_")): cell for name, cell in row.others.items()}
    if not classes.keys() & keys.keys():
        return None
    others = [name for name in row.others if name.startswith("p_") and class_key(name[2:]) not in classes]
    if others and not cut:
        raise InputError(f"its column {others[0]!r} is of no class of the data.")
    with contextlib.suppress(ValueError):
        found = np.array([float(keys.get(key, "0").replace(",", ".")) for key in classes])
        if ((found >= 0) & (found <= 1)).all():
            lacking = np.array([key not in keys and not others for key in classes])
            return found + lacking * max(0, 1 - found.sum()) / max(1, lacking.sum())
    raise InputError(f"line {row.line} has a probability that is no number from 0 to 1.")


def _answer(row: Row, odds: np.ndarray | None, classes: dict[str, int], data: Dataset, cut: bool) -> int:
    """The label holds, since a model may weigh its classes. Where the run has `cut` some, they are wrong."""
    if not row.has_label_column:
        return NO_LABEL if odds is None else int(np.append(odds, cut * (1 - odds.sum())).argmax())
    if row.is_blank(classes) or row.has_no_class(classes):
        return NO_CLASS
    return classes.get(class_key(row.label), len(classes)) if cut else row.class_among(classes, data.classes)


@contextlib.contextmanager
def _rows(options: IngestOptions) -> Iterator[Iterator[Row]]:
    try:
        yield label_rounds.read_all(Path(options.baseline or ""), options.manifest_encoding, answers=True)
    except (InputError, FileNotFoundError, IsADirectoryError) as error:
        raise InputError(f"--baseline={options.baseline}: {getattr(error, 'strerror', error)}") from None
