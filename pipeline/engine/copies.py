"""One copy of a stage on the disk, and whether its files are as the stage left them."""

import dataclasses
import fnmatch
import functools
from collections.abc import Sequence
from pathlib import Path

from components.core.files import file_digest
from pipeline.engine import stages
from pipeline.engine.manifest import Manifest, digest

_LARGE_BYTES = 32 * 2**20


@dataclasses.dataclass(frozen=True)
class Copy:
    path: Path
    manifest: Manifest

    @property
    def finished(self) -> bool:
        return self.manifest.finished_at is not None

    def damage(self, spare: Sequence[str] = (), thorough: bool = False) -> list[str]:
        """The files that are missing or altered, in words.

        Those that match a pattern in `spare` may be missing. Only a thorough check looks into them, and into
        large arrays, whose sizes serve otherwise.
        """
        found = []
        for name in self.manifest.checksums:
            title = f"{self.manifest.recipe.stage}/{name}"
            needed = not any(fnmatch.fnmatchcase(name, pattern) for pattern in spare)
            if not (self.path / name).is_file():
                found += [f"{title} is missing"] * needed
            elif (needed or thorough) and self._altered(name, thorough):
                found.append(f"{title} was altered")
        return found

    def read_by(self, reader: str) -> str:
        """A digest of what the stage `reader` takes from this finished copy."""
        part = stages.get(reader).reads_only.get(self.manifest.recipe.stage)
        if part is None:
            return self.manifest.content
        found = part(self.path, self.manifest.checksums)
        return found if isinstance(found, str) else digest(found)

    def intact_file(self, name: str) -> Path | None:
        known = name in self.manifest.checksums and (self.path / name).is_file()
        return self.path / name if known and not self._altered(name, thorough=True) else None

    def _altered(self, name: str, thorough: bool) -> bool:
        path, checksum = self.path / name, self.manifest.checksums[name]
        stat = path.stat()
        if stat.st_size != self.manifest.sizes[name]:
            return True
        if thorough or stat.st_size <= _LARGE_BYTES:
            return file_digest(path) != checksum
        return path.suffix != ".npy" and _digest_once(path, stat.st_ino, stat.st_ctime_ns) != checksum


@functools.lru_cache(64)
def _digest_once(path: Path, *stamp: int) -> str:
    """A command asks several times about a model of a hundred megabytes."""
    return file_digest(path)
