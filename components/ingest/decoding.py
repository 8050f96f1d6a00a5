"""Decodes a domain in parallel into a scratch file, keeping only a few facts about each image in memory."""

import collections
import contextlib
import dataclasses
import hashlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from components.core import console
from components.core.errors import InputError
from components.core.files import file_digest
from components.data.classes import folded
from components.data.errors import UnreadableImage
from components.data.images import Content, Preprocessing, opened
from components.data.listing import Entry, Listing
from components.data.pictures import digest
from components.data.rasters import KINDS
from components.data.store import NO_LABEL, SPLITS
from components.ingest import IngestOptions

NO_GROUP = -1
# `hash` orders and splits the images. `held` and `shown` tell them apart before and after decoding.
# `file` and `stored` are digests of what was read and what is kept, by which an update knows them.
_OF_IMAGE = [
    ("file", "S16"),
    ("stored", "S16"),
    ("hash", "S16"),
    ("held", "S16"),
    ("shown", "S16"),
    ("side", "f4"),
    ("look", "i1"),
    ("kind", "i1"),
]
_FACTS = np.dtype([*_OF_IMAGE, ("span", "f8", 2), ("label", "i4"), ("split", "i1"), ("group", "i4")])
FINE, FLAT, ERASED = range(3)  # looks
NO_KIND = -1
_SAMPLE = 64
_CHUNK = 32  # images in a thread's task


@dataclasses.dataclass(frozen=True)
class Decoded:
    """A domain's readable images in the order found. `pixels` holds each, raw, at every size in turn."""

    pixels: Path
    facts: np.ndarray  # a row of `_FACTS` for each
    paths: list[str]
    labels: list[str]  # what `facts["label"]` points into, as the data spells them
    skipped: list[dict[str, str]]
    notes: dict[str, list[int]]  # the rows of which the decoder had something to say


class Image(NamedTuple):
    pixels: bytes
    side: float
    facts: tuple[object, ...]  # those of `_FACTS` up to the span
    notes: list[str]


Known = Callable[[bytes], Image | None]  # by a file's digest


def short_digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:15] + b"."  # NumPy would drop a NUL at the end


def decode(
    listings: Mapping[str, Listing],
    pixels: Path,
    options: IngestOptions,
    ways: Sequence[Preprocessing],
    threads: int,
    known: Known | None = None,
) -> Decoded:
    """Decodes the listings of one domain, which are keyed by their flags."""
    facts = np.zeros(sum(listing.count for listing in listings.values()), _FACTS)
    paths: list[str] = []
    skipped: list[dict[str, str]] = []
    labels: dict[str, int] = {}
    groups: dict[str, int] = {}
    notes = collections.defaultdict(list)
    with pixels.open("wb") as file:
        for flag, listing in listings.items():
            first, faults = len(paths), []
            results = _in_parallel(listing.entries(), ways, options.seed, threads, known)
            with console.progress(f"reading {flag}", listing.count, " images") as bar:
                for entry, image in results:
                    bar.update()
                    if isinstance(image, str):
                        skipped.append({"path": entry.path, "reason": image})
                        if entry.expected:
                            faults.append(skipped[-1])
                        if len(faults) > options.max_unreadable * listing.count:
                            break  # no need to read the rest
                        continue
                    label = labels.setdefault(entry.label, len(labels)) if entry.label else NO_LABEL
                    group = groups.setdefault(folded(entry.group), len(groups)) if entry.group else NO_GROUP
                    facts[len(paths)] = (*image.facts, label, SPLITS.index(entry.split or "train"), group)
                    for note in image.notes:
                        notes[note].append(len(paths))
                    paths.append(entry.path)
                    file.write(image.pixels)
            _check_readable(flag, len(paths) - first, faults, options)
    return Decoded(pixels, facts[: len(paths)], paths, list(labels), skipped, notes)


def first_sides(listing: Listing, options: IngestOptions, threads: int) -> list[float]:
    """The sides of the first few images."""
    results = _in_parallel(
        itertools.islice(listing.entries(), _CHUNK), [options.preprocessing(1)], 0, threads
    )
    return [image.side for _, image in results if not isinstance(image, str)]


def try_sample(flag: str, listing: Listing, options: IngestOptions) -> None:
    """Refuses a listing of which too many images, taken evenly from all of it, cannot be read."""
    sample = itertools.islice(listing.entries(), 0, None, max(1, listing.count // _SAMPLE))
    results = list(_in_parallel(sample, [options.preprocessing(1)], 0, threads=1))
    unread = [(entry, image) for entry, image in results if isinstance(image, str)]
    faults = [{"path": entry.path, "reason": reason} for entry, reason in unread if entry.expected]
    _check_readable(flag, len(results) - len(unread), faults, options)


def _check_readable(flag: str, readable: int, faults: list[dict[str, str]], options: IngestOptions) -> None:
    name = f"--{flag}={options.data()[flag]}"
    if len(faults) > options.max_unreadable * (readable + len(faults)):
        examples = "".join(f"\n  {fault['path']}: {fault['reason']}" for fault in faults[:5])
        raise InputError(
            f"{name}: {len(faults)} of the {readable + len(faults)} images tried cannot be read. Mend or "
            f"remove them, or raise --ingest_max_unreadable from {options.max_unreadable}.{examples}"
        )
    if not readable:
        raise InputError(f"{name}: it holds no readable image. Give JPEG, PNG, WebP, TIFF, BMP, GIF or HEIC.")


def _in_parallel(
    entries: Iterator[Entry],
    ways: Sequence[Preprocessing],
    seed: int,
    threads: int,
    known: Known | None = None,
) -> Iterator[tuple[Entry, Image | str]]:
    """Each entry with its image or the reason for none, in order. Pillow works outside the GIL."""

    def task(chunk: list[Entry]) -> list[tuple[Entry, Image | str]]:
        return [(entry, _decode(entry, ways, seed, known)) for entry in chunk]

    pool = ThreadPoolExecutor(threads)
    pending: collections.deque[Future] = collections.deque()
    try:
        while chunk := list(itertools.islice(entries, _CHUNK)):
            pending.append(pool.submit(task, chunk))
            if len(pending) > 2 * threads:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _decode(entry: Entry, ways: Sequence[Preprocessing], seed: int, known: Known | None) -> Image | str:
    file = _file_digest(entry.content)
    if known and file and (image := known(file)):
        return image
    try:
        with opened(entry.content, ways[0]) as picture:
            fitted, raster = [way.fitted(picture.rgb) for way in ways], picture.measured
            # Hashed before any size or range, so that neither duplicates nor splits depend on those.
            shown = digest(picture.rgb, seed)
            held = digest(picture.original, seed) if raster or picture.see_through else shown
            flat = picture.looks_flat(max(fitted, key=len))
            look = ERASED if flat and picture.has_content() else FLAT if flat else FINE
            measured = (KINDS.index(raster.kind), raster.span) if raster else (NO_KIND, (0, 0))
            pixels = b"".join(each.tobytes() for each in fitted)
            facts = (held if raster else shown, held, shown, picture.side, look, *measured)
            return Image(pixels, picture.side, (file, short_digest(pixels), *facts), picture.notes)
    except UnreadableImage as error:
        return error.reason


def _file_digest(content: Content) -> bytes:
    """Empty for an array, which has no decoding to save, and for what cannot be read."""
    if isinstance(content, Path):
        with contextlib.suppress(OSError, ValueError):
            return short_digest(file_digest(content).encode())
    return short_digest(content) if isinstance(content, bytes) else b""
