"""Runs the arms' run folders in child processes, sharing every stage that two of them have in common."""

import collections
import contextlib
import dataclasses
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from subprocess import Popen

from components.core.console import say
from components.core.errors import InputError, RunError
from components.core.files import copy_tree
from components.core.text import duration
from pipeline.engine import child, entry, migrate
from pipeline.engine.folder import RunFolder, locked
from pipeline.engine.plan import Planner, done
from pipeline.engine.request import Request

_POLL_SECONDS = 0.1


@dataclasses.dataclass
class Jobs:
    root: Path  # the comparison's folder
    at_once: int
    failures: dict[Path, RunError] = dataclasses.field(default_factory=dict)  # by run folder

    def run(self, requests: Iterable[Request], last: str) -> None:
        """Takes each run that has not failed as far as the stage `last`. One failure stops no other run."""
        waiting = collections.deque(each for each in requests if each.folder.path not in self.failures)
        running: list[tuple[Request, Popen[bytes], float]] = []
        with contextlib.ExitStack() as stack:
            while waiting or running:
                if waiting and len(running) < self.at_once:
                    request = waiting.popleft()
                    if process := self._start(request, last, stack):
                        running.append((request, process, time.monotonic()))
                    continue
                time.sleep(_POLL_SECONDS)
                for job in [job for job in running if job[1].poll() is not None]:
                    running.remove(job)
                    self._finish(*job)

    def _start(self, request: Request, last: str, stack: contextlib.ExitStack) -> Popen[bytes] | None:
        names = request.stages[: request.stages.index(last) + 1]
        folder, log = request.folder, self._log(request)
        with locked(folder.path):
            if self._gather(request, names):
                return None
            if request.saved.defaults and not folder.saved():  # as flags, they would count as the user's own
                folder.save(request.saved)
        # Named stages start from the saved options, so whatever has changed since must be spelled out.
        saved = folder.saved()
        changed = {
            flag: value
            for flag, value in request.options.items()
            if saved and saved.options.get(flag) != value
        }
        values = {
            "preset": request.saved.preset,
            **request.saved.flags,
            **changed,
            "stage": ",".join(names),
            "workdir": folder.path,
        }
        say(f"{folder.path.name}: running up to {last}; progress is in {log}")
        log.parent.mkdir(exist_ok=True)
        with log.open("wb") as file:
            return stack.enter_context(child.start(values, file))

    def _gather(self, request: Request, names: Sequence[str]) -> bool:
        """Borrows the stages that other runs have finished. True if the folder needs no more work."""
        folder, cache = request.folder, RunFolder(self.root).cache
        plan = Planner(request, cache, list(self._donors())).accepted_plan()
        results = {name: result for name, result in done(plan).items() if name in names}
        for name, result in results.items():
            if not result.path.is_relative_to(folder.path):
                say(f"{folder.path.name}: {name} is reused from {result.path.parents[1]}")
                folder.store.add_copy(result)
        copy_tree(cache, folder.cache)  # or each run would read all the data again
        return all(name in results and results[name] == folder.in_place(name) for name in names)

    def _donors(self) -> Iterable[RunFolder]:
        """This comparison's runs, then the runs beside it, such as the user's own."""
        yield from (RunFolder(path.parent) for path in sorted(self.root.glob("*/run.json")))
        for path in sorted(self.root.resolve().parent.glob("*/run.json")):
            with contextlib.suppress(InputError):
                if RunFolder(path.parent).saved() and not migrate.needed(RunFolder(path.parent)):
                    yield RunFolder(path.parent)

    def _finish(self, request: Request, process: Popen[bytes], start: float) -> None:
        path = request.folder.path
        if process.returncode == 0:
            say(f"{path.name}: done in {duration(time.monotonic() - start)}")
            return
        if process.returncode < 0:
            message = f"Killed by signal {-process.returncode}. If memory ran out, lower --compare_jobs."
        else:
            text = self._log(request).read_text("utf-8", "replace").strip()
            _, named, message = text.replace("\r", "\n").rpartition("\nerror: ")
            message = message if named else text.rpartition("\n")[2].removeprefix("error: ")
        self.failures[path] = entry.failure(process.returncode, message)
        say(f"{path.name}: failed: {message}")

    def _log(self, request: Request) -> Path:
        return self.root / "logs" / f"{request.folder.path.name}.log"
