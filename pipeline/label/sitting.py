"""What lets a server that starts again go on where the last one stopped. It lies hidden beside the table."""

import json
import os
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import msgspec

from components.core.files import plain, read_progress
from components.data.tables.label_rounds import Row


class Sitting(msgspec.Struct):
    key: str = msgspec.field(default_factory=secrets.token_hex)  # by which an open tab finds the new address
    port: int = 0
    asked: list[int] = []  # training and test images
    goal: list[int] = []  # the table's rows of each kind, once those are in

    @classmethod
    def of(cls, table: Path) -> Self:
        return msgspec.convert(read_progress(_file(table)) or {}, cls)

    def remaining(self, rows: Sequence[Row], asked: list[int]) -> list[int]:
        """Other counts, or a goal that was reached, begin anew."""
        left = [max(0, goal - own) for goal, own in zip(self.goal, _counts(rows), strict=False)]
        same, self.asked = asked == self.asked, asked
        return list(map(min, left, asked)) if same and any(left) else asked

    def keep(self, table: Path, rows: Sequence[Row], offered: list[int]) -> None:
        self.goal = list(map(int.__add__, _counts(rows), offered))
        with open(_file(table), "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            json.dump(plain(self), file)


def _counts(rows: Sequence[Row]) -> list[int]:
    tests = sum(row.purpose == "test" for row in rows)
    return [len(rows) - tests, tests]


def _file(table: Path) -> Path:
    return table.with_name(f".{table.name}.sitting")
