"""What a training has done so far, and the files that show it."""

import dataclasses
import json
import shutil
import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from components.core.files import write_text

Line = dict[str, Any]


@dataclasses.dataclass
class Series:
    """Means of the steps' metrics over stretches of training."""

    lines: list[Line] = dataclasses.field(default_factory=list)
    sums: dict[str, list[float]] = dataclasses.field(default_factory=dict)  # of the open stretch

    def add(self, metrics: dict[str, list[float]]) -> None:
        for name, (value, count) in metrics.items():
            before = self.sums.get(name, [0.0, 0.0])
            self.sums[name] = [before[0] + value, before[1] + count]

    def close(self, facts: Line) -> None:
        self.lines.append(
            facts | {name: value / count for name, (value, count) in self.sums.items() if count}
        )
        self.sums = {}


@dataclasses.dataclass
class History:
    """`epochs` has a line an epoch. `curves` has evenly spaced lines, as a run may last under one epoch."""

    step: int = 0
    seconds: float = 0.0
    epochs: Series = dataclasses.field(default_factory=Series)
    curves: Series = dataclasses.field(default_factory=Series)

    def write(self, folder: Path) -> None:
        """Writes the files whole, so that steps repeated after a resume never show twice."""
        for name, series in (("history", self.epochs), ("curves", self.curves)):
            write_text(folder / f"{name}.jsonl", "".join(json.dumps(line) + "\n" for line in series.lines))


class TensorBoard:
    """The curves as TensorBoard scalars."""

    def __init__(self, folder: Path, lines: list[Line]) -> None:
        """Starts a new log that holds `lines`."""
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        self._path = folder / f"events.out.tfevents.{int(time.time())}"
        self._append(file_version="brain.Event:2")
        for line in lines:
            self.add(line)

    def add(self, line: Line) -> None:
        scalars = [
            Summary.Value(tag=name, simple_value=x) for name, x in line.items() if isinstance(x, float)
        ]
        self._append(step=line["step"], summary=Summary(value=scalars))

    def _append(self, **fields: Any) -> None:
        # Written here and now, since a background writer would keep a full disk to itself.
        with self._path.open("ab") as file:
            RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())
