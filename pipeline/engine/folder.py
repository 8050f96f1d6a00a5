"""The run folder. Its stages' folders only show results of the store, so a kill at any moment loses none."""

import contextlib
import dataclasses
import itertools
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from components.core.console import say
from components.core.errors import InputError
from components.core.files import exchange, exclusively, plain, write_json, write_text
from pipeline.engine import stages
from pipeline.engine.manifest import Manifest, Recipe, Saved, files_in
from pipeline.engine.store import Result, Store, shared

OUTDATED = "OUTDATED.txt"
_LOCK = ".lock"
_CACHE = ".cache"


@dataclasses.dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def store(self) -> Store:
        return Store(self.path / "store")

    @property
    def cache(self) -> Path:
        return self.path / _CACHE

    @property
    def stages_cache(self) -> Path:
        """The part of the cache that stages share, which may be large."""
        return self.cache / "stages"

    @property
    def versions(self) -> Path:
        return self.path / "versions"

    @property
    def labels(self) -> Path:
        return self.path / "labels"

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

    def partial(self, name: str) -> Path:
        return self.path / f"{name}.partial"

    def saved(self) -> Saved | None:
        """None for a new run. Refuses a folder where a run would displace files that are not its own."""
        try:
            return Saved.read(self.path)
        except FileNotFoundError:
            for name in (*stages.NAMES, self.store.path.name):
                if any((self.path / name).glob("*")) and not any((self.path / name).rglob(Manifest.FILE)):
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
                f"{self.path / Saved.FILE} is damaged, or not ours. Choose another --workdir, or remove the "
                "file and repeat the run's whole command; finished stages are kept."
            ) from None

    def save(self, saved: Saved, into: Path | None = None) -> None:
        write_json((into or self.path) / Saved.FILE, {"command": saved.command(self.path), **plain(saved)})

    def in_place(self, name: str) -> Result | None:
        """The result that a stage's folder shows. Its place in the store never changes."""
        shown = Result.at(self.path / name)
        return shown and (self.store.get(shown.name) or shown)

    def results(self, name: str) -> list[Result]:
        """All of a stage's, finished or not. The one in place comes first."""
        found = self.in_place(name), Result.at(self.partial(name)), *self.store.results(name)
        return list({each.path: each for each in found if each}.values())

    def latest(self, name: str) -> Result | None:
        return next((each for each in self.results(name) if each.finished_at), None)

    def adopt(self) -> None:
        """Takes stages into the store that were copied here without it."""
        for name in stages.NAMES:
            if (shown := Result.at(self.path / name)) and not self.store.get(shown.name):
                self.store.add_copy(shown, copier(name))

    def begin(self, recipe: Recipe, environment: dict[str, Any], attempt: Result | None) -> None:
        """Readies `<stage>.partial/`, with the files of `attempt` if there is one to resume."""
        partial = self.partial(recipe.stage)
        if partial.exists() and not (attempt and attempt.path == partial):
            # An ingest that never joined the run is only a large copy of the data.
            if recipe.stage != "ingest" and files_in(partial) and (other := Result.at(partial)):
                self.store.add(other)
            shutil.rmtree(partial, ignore_errors=True)
        if attempt is None:
            partial.mkdir()
        elif attempt.path != partial:
            attempt.path.rename(partial)
        Manifest(recipe, attempt.manifest.environment if attempt else environment).write(partial)

    def show(self, results: Mapping[str, Result], spared: Collection[str] = ()) -> None:
        """Puts these stages in place, and no others. The export and any `spared` wait for a successor."""
        changing = [name for name in stages.NAMES if not self._shows(name, results.get(name))]
        # The later ones leave first, so that those in place fit each other at every moment.
        for name in reversed(changing):
            if name not in ("export", *spared):
                self._discard(name)
            elif name != changing[0] or name not in results:
                self._mark_outdated(name, changing[0])
        for name in (name for name in stages.NAMES if name in results):
            if name in changing:
                self._check_out(results[name])
            (self.path / name / OUTDATED).unlink(missing_ok=True)

    def outdated(self, name: str) -> str | None:
        """The sentence that marks a stage which stayed in place when its inputs were replaced."""
        path = self.path / name / OUTDATED
        return path.read_text("utf-8", "replace").strip() if path.exists() else None

    def _shows(self, name: str, result: Result | None) -> bool:
        if result is None:
            return not (self.path / name).exists()
        shown = Result.at(self.path / name)
        return bool(shown and shown.name == result.name and not shown.damage())

    def _mark_outdated(self, name: str, replaced: str) -> None:
        if (self.path / name).exists() and not self.outdated(name):
            what = {"ingest": "the data", name: "the run"}.get(replaced, f"the run's {replaced} stage")
            text = f"This {name} is older than {what}. It stays until a new one passes its gates.\n"
            write_text(self.path / name / OUTDATED, text)

    def _check_out(self, result: Result) -> None:
        place = self.path / result.stage
        draft = self.path / ".draft"
        self._discard(result.stage, draft)
        result.copy_to(self.path / ".unfinished", copier(result.stage)).path.rename(draft)
        if not (place.exists() and exchange(draft, place)):  # with that, there is one at every moment
            self._discard(result.stage)
            draft.rename(place)
        self._discard(result.stage, draft)

    def _discard(self, name: str, moved_to: Path | None = None) -> None:
        """A stage's folder. One that someone has changed is kept."""
        if not (path := moved_to or self.path / name).exists():
            return
        shown, files = Result.at(path), set(files_in(path)) - {OUTDATED}
        if all(shown and shown.intact_file(each, thorough=False) for each in files):
            shutil.rmtree(gone := self.path / ".unfinished", ignore_errors=True)
            shutil.rmtree(path.rename(gone))
            return
        places = (self.path / "set_aside" / f"{name}-{number}" for number in itertools.count(1))
        (place := next(each for each in places if not each.exists())).parent.mkdir(exist_ok=True)
        say(f"{name}: its folder had been changed, and is kept as {path.rename(place)}")


def copier(stage: str) -> Any:
    """People edit an export, which must not reach the store."""
    return _copy_safely if stage == "export" else shared


def _copy_safely(source: Path, destination: Path) -> None:
    with Path(shutil.copyfile(source, destination)).open("ab") as file:
        os.fsync(file.fileno())


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Makes the folder and keeps other processes out."""
    new_folders = [each for each in (path, *path.parents) if not each.exists()]
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()  # an old lock file opens even where nothing new can be made
        lock = exclusively(
            path / _LOCK, f"Another run is using {path}. Wait for it to end, or choose another --workdir."
        )
    except OSError as error:
        raise InputError(
            f"Cannot write to {path}: {error.strerror}. Allow it, or choose another --workdir."
        ) from error
    with lock:
        try:
            yield
        finally:
            # A command that was refused leaves no empty folders behind.
            with contextlib.suppress(OSError):
                if new_folders and all(each.name.startswith((_LOCK, _CACHE)) for each in path.iterdir()):
                    shutil.rmtree(path)
                    for parent in new_folders[1:]:
                        parent.rmdir()
