"""Every finished stage of a run, named by its recipe and content. Equal files are links to one."""

import contextlib
import dataclasses
import fnmatch
import functools
import os
import shutil
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, Self

from components.core.files import copy_tree, file_digest, link_or_copy
from pipeline.engine import stages
from pipeline.engine.manifest import Manifest, digest

# Logs, pictures and saved work, which no later stage needs.
_SPARE = (
    *("checkpoint.npz", "curves.jsonl", "history.jsonl", "tensorboard/*", "latent.json"),
    *("contact_sheet.png", "trials.json", "heats.json", "losses.json", "answers.json"),
)
_LARGE_BYTES = 32 * 2**20
_TEXT = (".json", ".txt", ".md", ".py")


def shared(source: Path, destination: Path) -> None:
    """Text is copied, since an editor would write through a link, into every version."""
    (shutil.copyfile if str(source).endswith(_TEXT) else link_or_copy)(source, destination)


@dataclasses.dataclass(frozen=True)
class Result:
    """A stage's folder, which may be unfinished."""

    path: Path
    manifest: Manifest

    @classmethod
    def at(cls, path: Path) -> Self | None:
        """None where there is no readable manifest."""
        try:
            return cls(path, Manifest.read(path))
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return None

    @property
    def stage(self) -> str:
        return self.manifest.recipe.stage

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def finished_at(self) -> float:
        return self.manifest.finished_at or 0

    def damage(self, thorough: bool = False) -> list[str]:
        """The missing or altered files, in words. Only a thorough check reads logs and large arrays."""
        found = []
        for name in self.manifest.checksums:
            needed = not any(fnmatch.fnmatchcase(name, pattern) for pattern in _SPARE)
            if not (self.path / name).is_file():
                found += [f"{self.stage}/{name} is missing"] * needed
            elif (needed or thorough) and not self.intact_file(name, thorough):
                found.append(f"{self.stage}/{name} was altered")
        return found

    def intact_file(self, name: str, thorough: bool = True) -> Path | None:
        path = self.path / name
        if not path.is_file() or (stat := path.stat()).st_size != self.manifest.sizes.get(name):
            return None
        by_size = not thorough and path.suffix == ".npy" and stat.st_size > _LARGE_BYTES
        if by_size or _digest_once(path, stat.st_ino, stat.st_ctime_ns) == self.manifest.checksums[name]:
            return path
        return None

    def read_by(self, reader: str) -> str:
        """A digest of what the stage `reader` takes from it."""
        found = stages.get(reader).reads[self.stage](self.path, self.manifest.checksums)
        return found if isinstance(found, str) else digest(found)

    def copy_to(self, place: Path, copy: Callable[[Path, Path], Any] = shared) -> Self:
        shutil.rmtree(place, ignore_errors=True)
        copy_tree(self.path, place, copy)
        return dataclasses.replace(self, path=place)


@functools.lru_cache(1024)
def _digest_once(path: Path, *stamp: int) -> str:
    """A command asks about the same files many times."""
    return file_digest(path)


@dataclasses.dataclass(frozen=True)
class Store:
    path: Path

    def get(self, name: str) -> Result | None:
        return Result.at(self.path / name)

    def results(self, stage: str = "*") -> list[Result]:
        """The newest first, and then the attempts that were left for other options."""
        found = map(Result.at, sorted(self.path.glob(f"{stage}-*")))
        return sorted(filter(None, found), key=lambda each: -each.finished_at)

    def add(self, result: Result) -> Result:
        """Moves a stage's folder in."""
        if result.path.parent == self.path and result.path.name == result.name:
            return result
        self.path.mkdir(exist_ok=True)
        own = {checksum: result.path / name for name, checksum in result.manifest.checksums.items()}
        for other in self.results():
            for name, checksum in other.manifest.checksums.items():
                if checksum in own and not name.endswith(_TEXT) and self._share(other, name, own[checksum]):
                    del own[checksum]
        self._remove(place := self.path / result.name)  # a damaged one
        return Result(result.path.rename(place), result.manifest)

    def add_copy(self, result: Result, copy: Callable[[Path, Path], Any] = shared) -> Result:
        return self.get(result.name) or self.add(result.copy_to(self.path / ".draft", copy))

    def sweep(self, marked: Collection[str]) -> None:
        for result in self.results():
            if result.path.name not in marked:
                self._remove(result.path)

    def _share(self, other: Result, name: str, file: Path) -> bool:
        with contextlib.suppress(OSError):  # a disk without links keeps both
            if file.samefile(other.path / name):
                return True
            if twin := other.intact_file(name):
                (link := self.path / ".link").unlink(missing_ok=True)
                os.link(twin, link)
                link.replace(file)
                return True
        return False

    def _remove(self, path: Path) -> None:
        shutil.rmtree(freed := self.path / ".freed", ignore_errors=True)
        if path.exists():
            shutil.rmtree(path.rename(freed))  # so that a kill leaves no half of it
