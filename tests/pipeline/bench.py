"""Runs the commands in this process and reports what happened."""

import dataclasses
import time
from pathlib import Path

from pipeline import run


@dataclasses.dataclass
class Outcome:
    status: int
    out: str
    err: str
    ran: list[str]


class Bench:
    """Runs the commands on fake stages, in a folder with the data files `a` and `b`."""

    def __init__(self, capfd):
        self.capfd = capfd
        self.data = ("--source=a", "--target=b")
        self.folder = Path("runs/a-to-b")

    def call(self, main, *arguments):
        Path("log").write_text("")
        status = main(list(arguments))
        return Outcome(status, *self.capfd.readouterr(), self.log())

    def log(self):
        return Path("log").read_text().split() if Path("log").exists() else []

    def all(self, *arguments):
        return self.call(run.main, *self.data, *arguments)

    def named(self, names, *arguments):
        return self.call(run.main, f"--stage={names}", f"--workdir={self.folder}", *arguments)

    def snapshot(self):
        files = (path for path in self.folder.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in files if "ingest.partial" not in path.parts}

    def wait_for(self, line):
        deadline = time.monotonic() + 120
        while line not in self.log():
            assert time.monotonic() < deadline, f"{line} never ran"
            time.sleep(0.02)
