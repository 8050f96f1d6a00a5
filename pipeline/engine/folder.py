"""The run folder. Every change to it is one rename, so a kill at any moment leaves it sound."""

import contextlib
import dataclasses
import itertools
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock

from components.core.errors import InputError
from components.core.files import exchange, link_or_copy, read_json, write_json, write_text
from components.core.stage import LABELS
from pipeline.engine import manifest, stages
from pipeline.engine.copies import Copy
from pipeline.engine.manifest import Manifest, Recipe

OUTDATED = "OUTDATED.txt"
_LOCK = ".lock"
_CACHE = ".cache"
_VERSIONS = "versions"


@dataclasses.dataclass(frozen=True)
class Saved:
    """`run.json`: the last command that was accepted."""

    command: str
    preset: str
    flags: dict[str, Any]  # those that were given
    options: dict[str, Any]  # all of them, resolved
    domains: dict[str, str]  # digests of the data, by flag
    # By preset, the values that an older release gave this run. They take the place of today's.
    defaults: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    parent: int | None = None  # the version that it is an update of
    rounds: list[str] = dataclasses.field(default_factory=list)  # its files of labels, below `labels/`
    tables: list[str] = dataclasses.field(
        default_factory=list
    )  # those, and any that came after a restored one


@dataclasses.dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def cache(self) -> Path:
        return self.path / _CACHE

    @property
    def stages_cache(self) -> Path:
        """The part of the cache that stages share, which may be large."""
        return self.cache / "stages"

    @property
    def shelf(self) -> Path:
        return self.path / "set_aside"

    @property
    def home(self) -> Path:
        """Where versions and labels are kept. A version is itself a run folder, and shares its run's."""
        above = self.path.absolute().parent
        return above.parent if above.name == _VERSIONS and (above.parent / "run.json").exists() else self.path

    @property
    def labels(self) -> Path:
        return self.home / LABELS

    @property
    def next_table(self) -> Path:
        """What `Run.pick` and `Run.label` fill in, until an update takes it."""
        return self.labels / "next.csv"

    def pictures_of(self, table: str) -> Path:
        return self.labels / f"{table}.pictures.json"

    @property
    def arrays(self) -> Path:
        """What `fit` was given."""
        return self.path / "arrays"

    @property
    def originals(self) -> Path:
        return self.path / ".originals"

    def version(self, number: int) -> "RunFolder":
        return RunFolder(self.home / _VERSIONS / str(number))

    def versions(self) -> dict[int, "RunFolder"]:
        found = (int(path.name) for path in (self.home / _VERSIONS).glob("*") if path.name.isdecimal())
        return {number: self.version(number) for number in sorted(found)}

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

    def in_place(self, name: str) -> Copy | None:
        found = Manifest.read(self.path / name)
        return Copy(self.path / name, found) if found else None

    def copies(self, name: str) -> Iterator[Copy]:
        """Every copy of a stage, finished or not: in place, partial, then those set aside."""
        for path in (self.path / name, self.partial(name), *sorted(self.shelf.glob(f"{name}-*"))):
            if found := Manifest.read(path):
                yield Copy(path, found)

    def latest(self, name: str) -> Copy | None:
        """The finished copy in place, or else the newest."""
        finished = (copy for copy in self.copies(name) if copy.finished)
        return max(finished, key=lambda c: (c.path.name == name, c.manifest.finished_at), default=None)

    def begin(self, recipe: Recipe, environment: dict[str, Any], attempt: Copy | None) -> None:
        """Readies `<stage>.partial/`, with the files of `attempt` if there is one to resume."""
        partial = self.partial(recipe.stage)
        if partial.exists() and not (attempt and attempt.path == partial):
            # An ingest that never joined the run is only a large copy of the data.
            if recipe.stage == "ingest" or all(each.name == manifest.FILE for each in partial.iterdir()):
                shutil.rmtree(partial)
            else:
                self._set_aside(partial, recipe.stage)
        if attempt is None:
            partial.mkdir()
        elif attempt.path != partial:
            attempt.path.rename(partial)
        Manifest(recipe, attempt.manifest.environment if attempt else environment).write(partial)

    def install(self, name: str, finished: Path, first_aside: Iterable[str]) -> list[str]:
        """Moves a finished stage into place, and returns the names of the stages that made way."""
        displaced = [each for each in dict.fromkeys([*first_aside, name]) if (self.path / each).exists()]
        for each in (each for each in displaced if each != name):
            self._set_aside(self.path / each, each)
        if name in displaced and exchange(finished, self.path / name):  # so that there is one at every moment
            self._set_aside(finished, name)
            return displaced
        if name in displaced:
            self._set_aside(self.path / name, name)
        finished.rename(self.path / name)
        return displaced

    def mark_outdated(self, name: str, what: str) -> None:
        if not self.outdated(name):
            text = f"This {name} is older than {what}. It stays until a new one passes its gates.\n"
            write_text(self.path / name / OUTDATED, text)

    def mark_current(self, name: str) -> None:
        if self.outdated(name):
            (self.path / name / OUTDATED).unlink()

    def outdated(self, name: str) -> str | None:
        """The sentence that marks a stage which stayed in place when its inputs were replaced."""
        path = self.path / name / OUTDATED
        return path.read_text("utf-8", "replace").strip() if path.exists() else None

    def borrow(self, name: str, finished: Path) -> Path:
        """Links or copies another run's finished stage to among those set aside, where a run will find it."""
        draft = self.path / ".borrowed"
        shutil.rmtree(draft, ignore_errors=True)
        link_stage(finished, draft)
        return self._set_aside(draft, name)

    def _set_aside(self, path: Path, name: str) -> Path:
        found = Manifest.read(path)
        stem = f"{name}-{found.fingerprint[:12] if found else 'unknown'}"
        suffix = ".partial" if found and not found.finished_at else ""
        places = (self.shelf / f"{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in itertools.count(1))
        self.shelf.mkdir(exist_ok=True)
        return path.rename(next(place for place in places if not place.exists()))


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Makes the folder and keeps other processes out. The system drops the lock when its holder dies."""
    new_folders = [each for each in (path, *path.parents) if not each.exists()]
    lock = filelock.FileLock(path / _LOCK, timeout=0)
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()  # an old lock file opens even where nothing new can be made
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"Another run is using {path}. Wait for it to end, or choose another --workdir."
        ) from None
    except OSError as error:
        raise InputError(
            f"Cannot write to {path}: {error.strerror}. Allow it, or choose another --workdir."
        ) from error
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


def link_stage(finished: Path, to: Path) -> None:
    shutil.copytree(finished, to, copy_function=link_or_copy, ignore=shutil.ignore_patterns(OUTDATED))
