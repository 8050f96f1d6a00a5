"""Finds the file that a manifest's cell means."""

import collections
import functools
import itertools
import os
import re
import urllib.parse
from collections.abc import Sequence
from pathlib import Path

from components.core import console
from components.core.errors import InputError
from components.data.classes import as_unicode, class_key, folded, number_key
from components.data.decoding.images import SUFFIXES
from components.data.readers.listing import Location
from components.data.tables import names
from export.standalone import is_litter

_MOST_SEARCHED = 1_000_000  # files and folders beside a manifest, which may lie in a home folder
_MOST_LEVELS = 6
_MARGIN = 0.1  # a sample may overstate the missing share
_SERVED = re.compile(r"[a-z][a-z0-9+]+://|/data/(upload|local-files)/")  # never fetched
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # which Label Studio puts before a file's name

Parts = tuple[str, ...]


class NoImages(InputError):
    """The table may be about other files."""


class Locator:
    """Paths hold as written if most of a sample does. Only otherwise are files searched by name."""

    def __init__(self, location: Location, inside_data: bool) -> None:
        self._location, self._inside_data = location, inside_data
        self._folder = (
            Path(location.images).expanduser().absolute() if location.images else location.path.parent
        )
        if not location.images and re.search(r"/annotations/[^/]+\.json$", location.path.as_posix()):
            self._folder = self._folder.parent  # COCO keeps the images beside that folder
        if not self._folder.is_dir():
            raise InputError(f"--{location.images_flag}={location.images} is no folder.")
        self._base: Path | None = self._folder  # None once files are searched
        self._names_in = functools.lru_cache(64)(_names_in)
        self.warnings: list[str] = []

    def finds(self, written: str) -> bool:
        return self._exists(self._folder, written) or self._exists(None, written)

    def settle(self, sample: Sequence[str], whole: bool) -> None:
        """Chooses how paths are read, and refuses at once if too many lead nowhere."""
        if not sample:
            return
        bases = [self._folder] if self._location.images else [self._folder, self._folder.parent]
        found: dict[Path | None, list[bool]] = {}
        for base in (bases[0], None, *bases[1:]):
            found[base] = [self._exists(base, each) for each in sample]
            if 2 * sum(found[base]) > len(sample):
                break
        self._base = max(found, key=lambda base: sum(found[base]))
        missing = [each for each, there in zip(sample, found[self._base], strict=True) if not there]
        if len(missing) == len(sample) or (
            not whole and len(missing) > (self._location.max_unreadable + _MARGIN) * len(sample)
        ):
            raise NoImages(
                f"{len(missing)} of the {len(sample)} images tried cannot be read: there is no such file as "
                f"{missing[0]!r} in {self._folder}. Correct the paths, or name the images' folder with "
                f"--{self._location.images_flag}."
            )
        if self._base is None and not self._location.images:
            self._refuse_masks(sample)
        example = sample[found[self._base].index(True)]
        if self._base != self._folder and len(_parts(example)) > 1:
            self.warnings.append(
                f"its paths do not hold as written, so files like {example!r} are found by name."
            )

    def _refuse_masks(self, sample: Sequence[str]) -> None:
        """Masks have the ids of their images, and may lie nearer to the list."""
        tops = {
            parts[0] if len(parts) > 1 and len(_parts(each)) == 1 else ""
            for each in sample
            for parts in self._matches(each)
        }
        if all(map(names.is_masks, tops)):
            raise NoImages(
                f"its ids are found only in {self._folder / min(tops)}, which seems to hold masks. Name the "
                f"images' folder with --{self._location.images_flag}."
            )

    def locate(self, written: str, line: int, label: str | None, split: str | None) -> Path:
        matches = [] if self._base else self._matches(written)
        if len(matches) > 1:
            split = split or names.split_in(self._location.path.stem)
        tests = (
            lambda parts: folded(Path(parts[-1]).stem) == folded(Path(written).stem),
            lambda parts: label and class_key(label) in map(class_key, parts[:-1]),
            lambda parts: split and split in map(names.split_in, parts[:-1]),
        )
        for test in tests:
            matches = list(filter(test, matches)) or matches if len(matches) > 1 else matches
        if len(matches) > 1:
            first, second = ("/".join(parts) for parts in matches[:2])
            raise InputError(
                f"line {line} names {written!r}, which could be {first} or {second}. Give whole paths, or "
                f"name the images' folder with --{self._location.images_flag}."
            )
        if matches:
            return self._folder.joinpath(*matches[0])
        return self._as_written(self._base or self._folder, written)

    def _exists(self, base: Path | None, written: str) -> bool:
        if base is None:
            return bool(self._matches(written))
        return os.path.isfile(self._as_written(base, written))  # noqa: PTH113 (never raises)

    def _as_written(self, folder: Path, written: str) -> Path:
        """Forgives what Windows and macOS forgive: backslashes, letter case and Unicode form."""
        written = os.fsdecode(written.encode(errors="replace"))  # the same bytes, whatever the locale
        if os.path.lexists(exact := folder / written):
            return exact
        wanted = folder / os.path.expanduser(written.replace("\\", "/"))  # noqa: PTH111 (never raises)
        found = Path(wanted.anchor)
        for part in itertools.islice(wanted.parts, 1, None):
            if not os.path.lexists(found / part):
                matches = self._names_in(found).get(folded(part), [])
                if len(matches) != 1:
                    return wanted
                part = matches[0]
            found /= part
        return found

    def _matches(self, written: str) -> list[Parts]:
        """The files whose path ends as the written one does, or is its end. The longest agreement wins."""
        if not (parts := _parts(written)):
            return []
        tries = [parts]
        if _SERVED.match(written):
            tries += [parts[-1:], (_UPLOAD_PREFIX.sub("", parts[-1]),)]
        uploaded = "/data/upload/" in written
        index, key = (self._uploads, _upload_key) if uploaded else (self._index, number_key)
        for *folders, name in tries:
            stem, suffix = _stem_and_suffix(name)
            wanted = [folded(each) for each in reversed(folders)]
            ranked = collections.defaultdict(list)
            for found in index.get(key(stem), ()):
                own = [folded(as_unicode(each)) for each in reversed(found[:-1])]
                if all(map(str.__eq__, wanted, own)) and suffix in ("", _stem_and_suffix(found[-1])[1]):
                    ranked[min(len(wanted), len(own))].append(found)
            if ranked:
                return ranked[max(ranked)]
        return []

    @functools.cached_property
    def _index(self) -> dict[str, list[Parts]]:
        """The images below the folder by their names. For `train.csv`, none in `test_images/`."""
        found = self._below()
        splits_of = functools.cache(lambda folders: set(map(names.plain_split, folders)) - {None})
        own = names.split_in(self._location.path.stem)
        if any(own in splits_of(parts[:-1]) for parts in found):
            found = [parts for parts in found if own in splits_of(parts[:-1]) or not splits_of(parts[:-1])]
        index = collections.defaultdict(list)
        for parts in sorted(found):
            index[number_key(_stem_and_suffix(as_unicode(parts[-1]))[0])].append(parts)
        return index

    @functools.cached_property
    def _uploads(self) -> dict[str, list[Parts]]:
        index: dict[str, list[Parts]] = collections.defaultdict(list)
        for name, found in self._index.items():
            index[_upload_key(name)] += found
        return index

    def _below(self) -> list[Parts]:
        found, seen = list[Parts](), 0
        most = None if self._location.images or self._inside_data else _MOST_SEARCHED
        for top, folders, files in console.counted(os.walk(self._folder, followlinks=True), "searching"):
            parts = Path(top).relative_to(self._folder).parts
            real = Path(top).resolve()
            folders[:] = sorted(
                name
                for name in folders
                if len(parts) < _MOST_LEVELS
                and not is_litter(name)
                and not real.is_relative_to((real / name).resolve())
            )
            found += (
                (*parts, name) for name in files if name.lower().endswith(SUFFIXES) and not is_litter(name)
            )
            if most and (seen := seen + 1 + len(files)) > most:
                raise NoImages(
                    f"its paths do not hold as written, and {self._folder} has too many files to search. "
                    f"Name the images' folder with --{self._location.images_flag}."
                )
        return found


def _parts(written: str) -> Parts:
    if _SERVED.match(written):
        path, _, query = written.partition("?")
        written = urllib.parse.parse_qs(query).get("d", [urllib.parse.unquote(path)])[0]
    return tuple(part for part in re.split(r"[/\\]", written) if part not in ("", ".", ".."))


def as_file(written: str) -> str:
    """The path of the user's own file, from the address at which Label Studio serves it."""
    if not _SERVED.match(written) or not (parts := _parts(written)):
        return written
    return _UPLOAD_PREFIX.sub("", parts[-1]) if "/data/upload/" in written else "/".join(parts)


def _upload_key(stem: str) -> str:
    """Label Studio stores `my cat (2)` as `my_cat_2`."""
    return re.sub(r"[^-\w.]", "", re.sub(r"[ _]+", "_", number_key(stem)))


def _stem_and_suffix(name: str) -> tuple[str, str]:
    """An id may hold dots of its own."""
    stem, dot, suffix = name.rpartition(".")
    return (stem, suffix.lower()) if dot and name.lower().endswith(SUFFIXES) else (name, "")


def _names_in(folder: Path) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    try:
        for name in os.listdir(folder):  # noqa: PTH208 (names are far smaller than paths)
            found.setdefault(folded(name), []).append(name)
    except (OSError, ValueError):
        return {}
    return found
