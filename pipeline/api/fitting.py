"""`pipeline.run` as a function."""

import functools
import html
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np

from components.core.errors import InputError
from components.core.files import plain, read_json
from components.core.records import Card
from components.core.text import percent, size, table
from components.data.tables import picks_table
from components.quality import verdict as verdicts
from pipeline.api import commands
from pipeline.api import labels as labeling
from pipeline.api.arrays import Data, Where, as_location
from pipeline.api.model import Model, load
from pipeline.engine.folder import RunFolder


class Run:
    """A run folder, read as it is now. A part whose stage has not run raises `InputError`."""

    def __init__(self, workdir: Where) -> None:
        self.workdir = Path(workdir).expanduser().absolute()

    @property
    def metrics(self) -> dict[str, Any]:
        """`evaluate/metrics.json`: for example `metrics["target"]["accuracy"]`."""
        return read_json(self._file("evaluate/metrics.json"))

    @property
    def verdict(self) -> dict[str, Any]:
        """`evaluate/verdict.json`: the `verdict`, its `reasons` and the `estimate` from test labels."""
        return plain(verdicts.read(self._file("evaluate/verdict.json").parent))

    @property
    def report(self) -> Path:
        """The report's page."""
        return self._file("report/index.html")

    @functools.cached_property
    def model(self) -> Model:
        """The exported model."""
        return load(self.workdir)

    def pick(self, count: int = 10) -> list[labeling.Pick]:
        """The paths of the images that are most worth labeling, given the labels so far. Trains nothing."""
        return labeling.pick(self._folder(), count)

    def label(self, labels: Mapping[Any, Any]) -> None:
        """Keeps these classes, by the images' paths, for `pick` and for `fit(workdir=..., update=True)`."""
        with picks_table.locked(self._folder().next_table):
            labeling.label(self._folder(), labels)

    def __fspath__(self) -> str:
        return str(self.workdir)

    def __repr__(self) -> str:
        return table(self._rows())

    def _repr_html_(self) -> str:
        cell = '<{0} style="text-align:left">{1}</{0}>'
        rows = (
            cell.format("th", html.escape(key)) + cell.format("td", html.escape(x)) for key, x in self._rows()
        )
        return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"

    def _rows(self) -> list[tuple[str, str]]:
        rows = []
        if (self.workdir / "evaluate/verdict.json").exists():
            rows = [("Verdict", self.verdict["verdict"]), *(("", text) for text in self.verdict["reasons"])]
        if (self.workdir / "export/model.json").exists():
            card = Card.read(self.workdir / "export")
            if (test := card.test)["count"] and not (card.verdict or {}).get("labels"):
                figures = map(percent, (test["accuracy"], *test["interval"]))
                rows.append(
                    ("Test accuracy", "{} ({} to {})".format(*figures) + f" of {test['count']:,} images")
                )
            rows.append(("Model", f"{size(card.bytes)}, {card.latency['median_ms']:.2f} ms an image"))
        if (self.workdir / "report/index.html").exists():
            rows.append(("Report", str(self.report)))
        return [*rows, ("Run folder", str(self.workdir))]

    def _folder(self) -> RunFolder:
        self._file("export/model.json")
        return RunFolder(self.workdir)

    def _file(self, name: str) -> Path:
        if not (self.workdir / name).exists():
            raise InputError(f"{self.workdir} has no {name} yet. Run its stage, or all of them.")
        return self.workdir / name


def fit(
    source: Data | list[Where] | None = None,
    target: Data | None = None,
    workdir: Where | None = None,
    **flags: Any,
) -> Run:
    """Does what `python -m pipeline.run` does, to the same bits. The same call resumes it.

    The work runs in a process of its own, so this one's TensorFlow and modules do not matter.

    Args:
        source: what --source takes, a list of such, or a tuple of images and labels.
        target: likewise, or images alone. Arrays are saved in the run folder.
        workdir: the run folder; by default `runs/<source>-to-<target>`.
        **flags: any other flag, as in `max_minutes=20` or `update=True`. None unsets one.

    Raises:
        InputError: a bad flag or bad data.
        GateError: a gate blocked the export.
        RunError: any other failure. It is the base of both.
    """
    named = {"source": source, "target": target, "target_unlabeled": flags.get("target_unlabeled")}
    data = {name: each for name, each in named.items() if each is not None}
    several = isinstance(source, list) and all(isinstance(each, str | os.PathLike) for each in source)
    paths = {"source": list(map(os.fspath, cast(list, data.pop("source"))))} if several else {}
    if workdir is None and not all(isinstance(each, str | os.PathLike) for each in data.values()):
        workdir = "runs/arrays"
    values = {name: _spelled(value) for name, value in flags.items()} | (
        {"workdir": workdir} if workdir else {}
    )
    for name, each in data.items():
        values[name] = as_location(cast(Data, each), RunFolder(Path(workdir or "").expanduser()).arrays, name)
    news = commands.run(values | paths)
    if data and not flags.get("dry_run"):
        _forget_arrays(RunFolder(Path(news["workdir"])))
    return Run(news["workdir"])


def _forget_arrays(folder: RunFolder) -> None:
    """Those of earlier calls, whose images the run has stored."""
    if saved := folder.saved():
        named = {Path(each).parent.name for each in saved.options.values() if isinstance(each, str)}
        for place in (each for each in folder.arrays.glob("*") if each.name not in named):
            shutil.rmtree(place, ignore_errors=True)


def _spelled(value: Any) -> Any:
    if isinstance(value, Mapping):
        value = [f"{name}:{share}" for name, share in value.items()]
    if isinstance(value, list | tuple):
        return ",".join(
            '"{}"'.format(x.replace('"', '""')) if isinstance(x, str) and "," in x else str(x) for x in value
        )
    return value.item() if isinstance(value, np.generic) else value
