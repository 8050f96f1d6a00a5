"""Labeling in rounds: each answer goes into the table, while a thread picks the next images."""

import dataclasses
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from components.core.errors import InputError
from components.data.tables import picks_table
from components.data.tables.label_rounds import PICTURE, Row, picture_cell
from components.data.tables.picks_table import NEW_CLASS, REMARK
from components.labeling.model import ROUND
from pipeline.label.learner import Findings, Learner
from pipeline.label.page import Address, Page


class Session:
    """`wanted` training images are offered, mixed with the `tests`. Only answered rows join the table."""

    def __init__(self, page: Page, learner: Learner, wanted: int, tests: Sequence[Row]) -> None:
        self._page, self._learner, self._wanted, self._tests = page, learner, wanted, list(tests)
        self._rate = len(tests) / max(1, wanted)
        self._lock, self._worker = threading.RLock(), ThreadPoolExecutor(1)
        self.findings, self._since, self._round = Findings(), 0, 0
        self._queue: list[Row] = []
        self._offered = {picture_cell(row.picture): row for row in tests}
        self._pick()
        self._work = self._worker.submit(self._assess)

    def rows(self) -> list[Row]:
        """Read each time, since a spreadsheet may have written there too."""
        with self._lock:
            return self._page.desk.pinned(picks_table.read(self._page.table))

    def answer(self, answers: Sequence[Mapping[str, str]], more: str | None) -> list[str]:
        """`answers` are rows as the page has them. Returns what is wrong with those that it does not keep.

        `more` asks for further images of that purpose.
        """
        with self._lock:
            rows, refused = self.rows(), []
            before = len(rows)
            for answer in answers:
                try:
                    self._enter(answer, rows)
                except InputError as error:
                    refused.append(f"{answer['path']}: {str(error).removeprefix('line 0 ')}")
            if answers:
                picks_table.write(self._page.table, rows)
            new = sum(row.purpose != "test" for row in rows[before:])
            self._wanted = max(0, self._wanted - new) + ROUND * (more == "train")
            self._since += len(answers)
            if more == "test":
                self._tests += self._learner.tests(
                    self._page.desk.known(rows + self._tests), self.findings.needed
                )
                self._offered |= {picture_cell(row.picture): row for row in self._tests}
            if more or self._since >= ROUND or (answers and not self._wanted):
                self._since, self._round = 0, self._round + 1
                self._work = self._worker.submit(self._refresh, self._round)
            return refused

    def state(self, address: Address) -> dict[str, Any]:
        with self._lock:
            busy, rows = not self._work.done(), self.rows()
            if not busy:
                self._work.result()
            tabled = {row.picture for row in rows}
            queue, tests = ([x for x in own if x.picture not in tabled] for own in (self._queue, self._tests))
            # A test image is due when its share of those that are left has grown past what it was at first.
            due = [(self._wanted - at - 0.5) * self._rate for at in range(min(self._wanted, len(queue)))]
            due += [len(tests) - at - 0.5 for at in range(len(tests))]
            waiting = queue[: self._wanted] + tests
            waiting = [waiting[at] for at in sorted(range(len(due)), key=lambda at: -due[at])]
            return self._page.state(rows + waiting, self.findings, address) | {
                "later": max(0, self._wanted - len(queue)),
                "busy": busy,
            }

    def close(self) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)

    def _enter(self, answer: Mapping[str, str], rows: list[Row]) -> None:
        places = [at for at, x in enumerate(rows) if picture_cell(x.picture) == answer[PICTURE]]
        row = rows[places[0]] if places else self._offered.get(answer[PICTURE]) or self._loaded(answer)
        if row.label and not answer["label"]:  # skipped in a tab that had not heard of the label
            return
        row = dataclasses.replace(
            row, line=0, label=answer["label"], others={**row.others, REMARK: answer[REMARK]}
        )
        self._page.desk.known([*(x for x in rows if x.others.get(REMARK) == NEW_CLASS), row])
        for at in places:
            rows[at] = row
        rows += [row] * (not places)

    def _loaded(self, answer: Mapping[str, str]) -> Row:
        """A row from a CSV that was saved elsewhere."""
        desk, row = self._page.desk, Row(0, "", "", None, answer[PICTURE].partition("-")[2])
        if (at := desk.place(row)) is None:
            raise InputError("is no image of this run.")
        return desk.blank(at, answer["purpose"] if answer["purpose"] in ("train", "test") else None)

    def _refresh(self, number: int) -> None:
        try:
            self._pick()
            if number == self._round:  # or the next round is waiting
                self._assess()
        except InputError as error:  # someone has mistyped in the table
            self.findings = Findings([f"{self._page.table}: {error}"])

    def _pick(self) -> None:
        """A second round stands by, for the time that picking the next one takes."""
        rows = self.rows()
        queue = self._learner.pick(self._page.desk.known(rows), ROUND)
        queue += self._learner.pick(self._page.desk.known(rows + queue), ROUND)
        with self._lock:
            self._offered |= {picture_cell(row.picture): row for row in queue}
            self._queue = queue
            if len(queue) < 2 * ROUND:  # the target has no more
                tabled = {row.picture for row in self.rows()}
                self._wanted = min(self._wanted, sum(row.picture not in tabled for row in queue))

    def _assess(self) -> None:
        self.findings = self._learner.findings(self._page.desk.known(self.rows()))
