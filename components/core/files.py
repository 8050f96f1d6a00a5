"""Writing files so that a kill or a full disk never leaves half of one."""

import collections
import contextlib
import ctypes
import errno
import hashlib
import json
import math
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import filelock
import msgspec
import numpy as np

from components.core.console import warn
from components.core.errors import InputError

_AT_FDCWD, _EXCHANGE = -100, 2
LEASE_SECONDS = 25.0


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """Yields a file that takes the place of `path` only once it is whole and on the disk."""
    draft = path.with_name(path.name + ".tmp")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        # File names that are not UTF-8 arrive as lone surrogates; in JSON their escapes read back unchanged.
        file.write(text.encode("utf-8", "backslashreplace"))


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(plain(value), indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def plain(value: Any) -> Any:
    """Records, dataclasses and NumPy's numbers as JSON values."""
    return msgspec.to_builtins(value, enc_hook=lambda number: number.item())


def write_rows(path: Path, count: int, chunks: Iterable[np.ndarray]) -> None:
    """An .npy file of `count` rows, never all in memory. A full disk would kill a writer to a memory map."""
    with path.open("wb") as file:
        for index, chunk in enumerate(chunks):
            if not index:
                header = np.lib.format.header_data_from_array_1_0(chunk)
                np.lib.format.write_array_header_1_0(file, header | {"shape": (count, *chunk.shape[1:])})
            file.write(chunk.tobytes())


def link_or_copy(source: str | Path, destination: str | Path) -> None:
    """For files that never change."""
    Path(destination).unlink(missing_ok=True)
    try:
        os.link(source, destination)
    except OSError:
        shutil.copyfile(source, destination)


def copy_tree(source: Path, destination: Path, copy: Callable[..., Any] = shutil.copyfile) -> None:
    """Of the content alone: a network share refuses modes and times, and shutil.copytree insists on them."""
    if source.is_dir():
        destination.mkdir(parents=True, exist_ok=True)
        for path in source.iterdir():
            copy_tree(path, destination / path.name, copy)
    else:
        copy(source, destination)


def free_bytes(folder: Path) -> float:
    """A mounted bucket may report no size at all."""
    usage = shutil.disk_usage(folder)
    return usage.free if usage.total else math.inf


def exclusively(path: Path, refusal: str) -> filelock.AcquireReturnProxy:
    """A lock that ends with its process. Where the disk has none, a lease runs out soon after that."""
    try:
        try:
            return filelock.FileLock(path, timeout=0, fallback_to_soft=False).acquire()
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                raise
        return filelock.SoftFileLease(
            f"{path}.lease", timeout=LEASE_SECONDS + 5, lease_duration=LEASE_SECONDS
        ).acquire()
    except filelock.Timeout:
        raise InputError(refusal) from None


def exchange(one: Path, other: Path) -> bool:
    """Swaps two folders in one step. False where the system or the disk cannot, and nothing has changed."""
    library: Any = ctypes.CDLL(None) if os.name == "posix" else None
    names = os.fsencode(one), os.fsencode(other)
    if hasattr(library, "renameat2"):  # Linux
        return not library.renameat2(_AT_FDCWD, names[0], _AT_FDCWD, names[1], _EXCHANGE)
    return hasattr(library, "renamex_np") and not library.renamex_np(*names, _EXCHANGE)  # macOS


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8-sig"))


def read_progress(path: Path) -> Any:
    """What an interrupted attempt saved. None if it saved nothing, or if the file is damaged."""
    try:
        return read_json(path)
    except FileNotFoundError:
        return None
    except ValueError:
        warn(f"{path} is damaged, so the work in it is done again.")
        return None


class Progress(collections.UserDict[str, Any]):
    """Results by key, saved as they come. It also offers an `earlier` file's, and keeps those used."""

    def __init__(self, path: Path, earlier: Path | None = None) -> None:
        self._path, self._earlier = path, (earlier and read_progress(earlier)) or {}
        self.data = read_progress(path) or {}

    def __contains__(self, key: object) -> bool:
        return key in self.data or key in self._earlier

    def __missing__(self, key: str) -> Any:
        self[key] = self._earlier[key]
        return self.data[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self.data[key] = value
        write_json(self._path, self.data)


def read_json_lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
