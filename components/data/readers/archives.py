"""Reads a zip or tar archive as the folder that it holds, from a copy in the scratch space."""

import contextlib
import dataclasses
import errno
import functools
import lzma
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from components.core import console
from components.core.errors import InputError, RunError
from components.core.files import free_bytes
from components.core.text import size, some
from components.data.readers import folders
from components.data.readers.listing import Entry, Listing, Location
from export.standalone import MAX_DEPTH, is_litter

MAX_BYTES = 50_000_000_000
MAX_MEMBERS = 2_000_000
_UNPACK = "Unpack it yourself, and give the folder."
_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
)


class _Member(NamedTuple):
    name: str
    size: int
    is_file: bool  # and no link or device
    open: Callable[[], Any]


def read(location: Location) -> Listing:
    root = location.scratch / "unpacked"
    try:
        with contextlib.ExitStack() as stack:
            passed = _unpack(_fitting(_listed(location, stack), location), root)
    except (InputError, RunError):
        raise
    except _DAMAGE as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EACCES):
            raise
        raise InputError(f"it cannot be unpacked: {' '.join(str(error).split())[:200]}. {_UNPACK}") from None
    try:
        listing = folders.read(dataclasses.replace(location, name=str(root)))
    except InputError as error:
        raise InputError(str(error).replace(str(root), str(location.path))) from None

    def entries() -> Iterator[Entry]:
        for entry in listing.entries():
            yield dataclasses.replace(entry, path=entry.path.replace(str(root), str(location.path), 1))

    warnings = [text.replace(str(root), str(location.path)) for text in listing.warnings]
    if passed:
        warnings.append(
            "these members are links, lead outside or repeat a name, and are not read: "
            f"{some(passed, most=5)}."
        )
    return dataclasses.replace(listing, entries=entries, warnings=tuple(warnings))


def _fitting(members: Iterator[_Member], location: Location) -> list[_Member]:
    """All of them, once their declared sizes are known to fit. Neither library reads past such a size."""
    found, total = [], 0
    for member in console.counted(members, "listing"):
        found.append(member)
        total += member.size
        if total > MAX_BYTES or len(found) > MAX_MEMBERS:
            raise InputError(
                f"it unpacks to more than the limit of {size(MAX_BYTES)} or {MAX_MEMBERS:,} files. {_UNPACK}"
            )
    if total > (free := free_bytes(location.scratch)):
        raise RunError(f"Unpacking {location.name} needs {size(total)}, and the disk has {size(free)} free.")
    return found


def _listed(location: Location, stack: contextlib.ExitStack) -> Iterator[_Member]:
    if location.path.suffix.lower() != ".zip":
        tar = stack.enter_context(tarfile.open(location.path))  # noqa: SIM115
        for each in tar:
            if not each.isdir():
                yield _Member(each.name, each.size, each.isreg(), functools.partial(tar.extractfile, each))
        # tarfile takes a file that breaks off between members for a whole one.
        if tar.fileobj.tell() < tar.offset + tarfile.BLOCKSIZE:
            raise EOFError("it is cut short, as by a broken download")
        return
    # macOS writes UTF-8 without saying so.
    encoding = location.encoding or "utf-8"
    try:
        archive = stack.enter_context(zipfile.ZipFile(location.path, metadata_encoding=encoding))
    except UnicodeError:
        raise InputError(
            f"the names in it are not {encoding}. Name their encoding, as in --manifest_encoding=cp850."
        ) from None
    for info in archive.infolist():
        if not info.filename.endswith(("/", "\\")):
            link = stat.S_ISLNK(info.external_attr >> 16)
            yield _Member(info.filename, info.file_size, not link, functools.partial(archive.open, info))


def _unpack(members: list[_Member], root: Path) -> list[str]:
    """Writes plain files below `root`, and returns the names of the members that are not that."""
    root.mkdir()
    passed = []
    for member in console.counted(members, "unpacking"):
        parts = [part for part in re.split(r"[/\\]", member.name) if part not in ("", ".")]
        if len(parts) > MAX_DEPTH:
            raise InputError(f"its folders are nested more than {MAX_DEPTH} deep. Flatten them.")
        path = root.joinpath(*parts)
        if ".." not in parts and any(map(is_litter, parts)):
            continue
        if ".." in parts or not member.is_file or not path.is_relative_to(root) or path.exists():
            passed.append(member.name)
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        with member.open() as packed, path.open("xb") as file:
            shutil.copyfileobj(packed, file)
    return passed
