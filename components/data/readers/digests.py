"""Digests of data by content. A file is read again only when its size or time stamps have changed."""

import contextlib
import functools
import hashlib
import json
import os
import sqlite3
import time
from pathlib import Path

from components.core import console
from components.core.files import file_digest
from components.data.readers.listing import Location
from components.data.readers.registry import reader_for

# A file this young could change again within its time stamp's resolution, so its digest is not kept.
SETTLED_SECONDS = 2.0


def data_digest(flag: str, location: Location) -> str:
    """The same for the same data, wherever it lies. The cache is kept in `location.scratch`."""
    cache = location.scratch / "file_digests.sqlite"
    try:
        return _data_digest(flag, location, str(cache))
    except sqlite3.Error:  # damaged, locked or on a full disk: it only saves time
        cache.unlink(missing_ok=True)
        return _data_digest(flag, location, ":memory:")


def _data_digest(flag: str, location: Location, cache: str) -> str:
    whole = hashlib.sha256()
    with reader_for(flag, location) as reader, contextlib.closing(sqlite3.connect(cache)) as known, known:
        known.execute("CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp TEXT, digest TEXT)")
        digest_of = functools.partial(_file_digest, known)
        identify = getattr(reader, "identify", None)
        facts = identify(location, digest_of) if identify else [digest_of(location.path)]
        for fact in console.counted(facts, f"checking {flag}"):
            whole.update(json.dumps(fact).encode())
    return whole.hexdigest()


def _file_digest(known: sqlite3.Connection, path: Path) -> str:
    try:
        stat, key = path.stat(), os.fsencode(path)
        # Unlike the modification time, the change time cannot be set back.
        stamp = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino}"
        if row := known.execute(
            "SELECT digest FROM files WHERE path = ? AND stamp = ?", (key, stamp)
        ).fetchone():
            return row[0]
        settled = time.time() - stat.st_ctime >= SETTLED_SECONDS
        digest = file_digest(path)
    except OSError:
        return "unreadable"
    if settled:
        known.execute("REPLACE INTO files VALUES (?, ?, ?)", (key, stamp, digest))
    return digest
