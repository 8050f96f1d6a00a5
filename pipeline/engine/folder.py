"""The run folder. Every change to it is one rename, so a kill at any moment leaves it sound."""

import contextlib
import dataclasses
import itertools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from components.core.errors import InputError
from components.core.files import read_json, write_json
from pipeline.engine import manifest, stages
from pipeline.engine.manifest import Manifest, Recipe

_LOCK = ".lock"
_CACHE = ".cache"


@dataclasses.dataclass(frozen=True)
class Saved:
    """`run.json`: the last command that was accepted."""

    command: str
    preset: str
    flags: dict[str, Any]  # those that were given
    options: dict[str, Any]  # all of them, resolved
    domains: dict[str, str]  # digests of the data, by flag
    predates: list[str] = dataclasses.field(default_factory=list)  # options that it keeps at legacy values


@dataclasses.dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def cache(self) -> Path:
        return self.path / _CACHE

    @property
    def shelf(self) -> Path:
        return self.path / "set_aside"

    def partial(self, name: str) -> Path:
        return self.path / f"{name}.partial"

    def saved(self) -> Saved | None:
        """None for a new run. Refuses a folder where a run would displace files that are not its own."""
        path = self.path / "run.json"
        try:
            record = read_json(path)
            manifest.require_known_format(record, path)
            return Saved(**{f.name: record[f.name] for f in dataclasses.fields(Saved) if f.name in record})
        except FileNotFoundError:
            for name in stages.NAMES:
                if (self.path / name).exists() and not (self.path / name / manifest.FILE).exists():
                    raise InputError(
                        f"{self.path} is no run, and its {name}/ is in the way. Choose another --workdir."
                    ) from None
            return None
        except OSError as error:
            raise InputError(
                f"Cannot use {self.path} as a run folder: {error.strerror}. Choose another --workdir."
            ) from error
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{path} is damaged, or not ours. Choose another --workdir, or remove the file and "
                "repeat the run's whole command; finished stages are kept."
            ) from None

    def save(self, saved: Saved) -> None:
        write_json(self.path / "run.json", {"format": manifest.FORMAT, **dataclasses.asdict(saved)})

    def copies(self, name: str) -> Iterator[tuple[Path, Manifest]]:
        """Every copy of a stage, finished or not: in place, partial, then those set aside."""
        for path in (self.path / name, self.partial(name), *sorted(self.shelf.glob(f"{name}-*"))):
            if found := Manifest.read(path):
                yield path, found

    def latest(self, name: str) -> tuple[Path, Manifest] | None:
        """The finished copy in place, or else the newest."""
        finished = (copy for copy in self.copies(name) if copy[1].finished_at)
        return max(finished, key=lambda copy: (copy[0].name == name, copy[1].finished_at), default=None)

    def begin(self, recipe: Recipe, environment: dict[str, Any]) -> Manifest | None:
        """Readies `<stage>.partial/`. Returns the manifest of the attempt that it resumes, if any."""
        partial = self.partial(recipe.stage)
        attempts = (copy for copy in self.copies(recipe.stage) if not copy[1].finished_at)
        path, attempt = next((copy for copy in attempts if copy[1].recipe == recipe), (None, None))
        if path != partial and partial.exists():
            # An ingest that never joined the run is only a large copy of the data.
            if recipe.stage == "ingest" or all(each.name == manifest.FILE for each in partial.iterdir()):
                shutil.rmtree(partial)
            else:
                self._set_aside(partial, recipe.stage)
        if path is None:
            partial.mkdir()
            Manifest(recipe, environment).write(partial)
        elif path != partial:
            path.rename(partial)
        return attempt

    def install(self, name: str, finished: Path, also_aside: tuple[str, ...] = ()) -> list[str]:
        """Moves a finished stage into place, and returns the names of the stages that made way.

        Its readers go first, so the stages in place always belong together.
        """
        names = dict.fromkeys([*reversed(stages.readers(name)), name, *also_aside])
        displaced = [each for each in names if (self.path / each).exists()]
        for each in displaced:
            self._set_aside(self.path / each, each)
        finished.rename(self.path / name)
        return displaced

    def borrow(self, name: str, finished: Path) -> None:
        """Links or copies another run's finished stage to among those set aside, where a run will find it."""
        draft = self.path / ".borrowed"
        shutil.rmtree(draft, ignore_errors=True)
        shutil.copytree(finished, draft, copy_function=_link_or_copy)
        self._set_aside(draft, name)

    def _set_aside(self, path: Path, name: str) -> None:
        found = Manifest.read(path)
        stem = f"{name}-{found.fingerprint[:12] if found else 'unknown'}"
        suffix = ".partial" if found and not found.finished_at else ""
        places = (self.shelf / f"{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in itertools.count(1))
        self.shelf.mkdir(exist_ok=True)
        path.rename(next(place for place in places if not place.exists()))


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Makes the folder and keeps other processes out. The system drops the lock when its holder dies."""
    new_folders = [each for each in (path, *path.parents) if not each.exists()]
    lock = filelock.FileLock(path / _LOCK, timeout=0)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"Another run is using {path}. Wait for it to end, or choose another --workdir."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}. Choose another --workdir.") from error
    try:
        yield
    finally:
        # A command that was refused leaves no empty folders behind.
        with contextlib.suppress(OSError):
            if new_folders and {each.name for each in path.iterdir()} <= {_LOCK, _CACHE}:
                shutil.rmtree(path)
                for parent in new_folders[1:]:
                    parent.rmdir()
        lock.release()


def _link_or_copy(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)
