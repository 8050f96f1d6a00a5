"""Features and other results on the disk, which stages share."""

import contextlib
import dataclasses
import hashlib
import math
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path


@dataclasses.dataclass(frozen=True)
class Cache:
    """A folder of databases, which takes no more once it holds `most_bytes`. It only saves time."""

    folder: Path
    most_bytes: float = math.inf
    owner: str = ""  # tells apart the images and weights that could meet in the folder

    def get(self, table: str, keys: list[str]) -> dict[str, bytes]:
        with self._forgiving(table), self._open(table) as database:
            rows = (database.execute("SELECT * FROM maps WHERE key = ?", (key,)).fetchone() for key in keys)
            return dict(filter(None, rows))
        return {}

    def put(self, table: str, values: Mapping[str, bytes]) -> None:
        held = sum(path.stat().st_size for path in self.folder.glob("*.sqlite"))
        if held + sum(map(len, values.values())) <= self.most_bytes:
            self.folder.mkdir(parents=True, exist_ok=True)
            with self._forgiving(table), self._open(table) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS maps (key TEXT PRIMARY KEY, map BLOB)")
                database.executemany("REPLACE INTO maps VALUES (?, ?)", values.items())

    def keep_only(self, table: str) -> None:
        for path in set(self.folder.glob("*.sqlite")) - {self._path(table)}:
            path.unlink()

    @contextlib.contextmanager
    def _forgiving(self, table: str) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError:  # not there yet, or the disk is full
            pass
        except sqlite3.DatabaseError:  # damaged
            self._path(table).unlink(missing_ok=True)

    def _open(self, table: str) -> contextlib.closing[sqlite3.Connection]:
        return contextlib.closing(sqlite3.connect(self._path(table)))

    def _path(self, table: str) -> Path:
        return self.folder / f"{hashlib.sha256(f'{self.owner} {table}'.encode()).hexdigest()[:24]}.sqlite"
