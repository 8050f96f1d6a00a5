"""Decodes a domain in parallel into a scratch file, keeping only a few facts about each image in memory."""

import collections
import contextlib
import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from components.core import console
from components.core.chunks import ahead
from components.core.errors import InputError
from components.core.files import file_digest
from components.data.classes import folded
from components.data.decoding.errors import UnreadableImage
from components.data.decoding.images import Content, opened
from components.data.decoding.pictures import digest, short_digest
from components.data.decoding.rasters import KINDS
from components.data.readers.listing import Entry, Listing
from components.data.store import NO_LABEL, SPLITS
from components.ingest import IngestOptions, near_copies
from components.ingest.storing import Storing

NO_GROUP = -1
# An image goes by these digests: of its pixels; of those with the seed, which orders and splits the images;
# of its file; and of its pixels at the run's size.
NAMES = ("id", "hash", "file", "fitted")
# `held` and `shown` tell images apart before and after decoding.
_OF_IMAGE = [
    *((name, "S16") for name in (*NAMES, "held", "shown")),
    *(("side", "f4"), ("look", "i1"), ("kind", "i1"), ("span", "f8", 2)),
    ("thumbnail", "u1", 3 * near_copies.SIDE**2),
]
OF_IMAGE = len(_OF_IMAGE)
FACTS = np.dtype(
    [*_OF_IMAGE, ("label", "i4"), ("split", "i1"), ("group", "i4"), ("origin", "i2"), ("bytes", "i8", 2)]
)
FINE, FLAT, ERASED = range(3)  # looks
NO_KIND = -1
_SAMPLE = 64
_CHUNK = 32  # images in a thread's task


@dataclasses.dataclass(frozen=True)
class Decoded:
    """A domain's readable images in the order found. `pixels` holds what is to be stored of each."""

    pixels: Path
    facts: np.ndarray  # a row of `FACTS` for each
    paths: list[str]
    labels: list[str]  # what `facts["label"]` points into, as the data spells them
    skipped: list[dict[str, str]]
    notes: dict[str, list[int]]  # the rows of which the decoder had something to say
    shapes: np.ndarray  # the height and the width of each that was decoded
    gone: int = 0  # the last so many are known only from the version before


class Image(NamedTuple):
    pixels: bytes
    shape: tuple[float, float]  # in the file, upright
    facts: tuple[object, ...]  # those of `FACTS` up to the thumbnail
    notes: list[str]


Known = Callable[[bytes], Image | None]  # by a file's digest


def decode(
    listings: Mapping[str, Listing],
    pixels: Path,
    options: IngestOptions,
    storing: Storing,
    threads: int,
    known: Known | None = None,
) -> Decoded:
    """Decodes the listings of one domain, which are keyed by their flags."""
    facts = np.zeros(sum(listing.count for listing in listings.values()), FACTS)
    paths: list[str] = []
    skipped: list[dict[str, str]] = []
    labels: dict[str, int] = {}
    groups: dict[str, int] = {}
    notes, shapes = collections.defaultdict(list), np.zeros((len(facts), 2))
    with pixels.open("wb") as file:
        for origin, (flag, listing) in enumerate(listings.items()):
            first, faults = len(paths), []
            results = _in_parallel(listing.entries(), storing, options.seed, threads, known)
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
                    place = file.tell(), file.tell() + len(image.pixels)
                    split = SPLITS.index(entry.split or "train")
                    facts[len(paths)] = (*image.facts, label, split, group, origin, place)
                    for note in image.notes:
                        notes[note].append(len(paths))
                    shapes[len(paths)] = image.shape
                    paths.append(entry.path)
                    file.write(image.pixels)
            _check_readable(flag, len(paths) - first, faults, options)
    return Decoded(pixels, facts[: len(paths)], paths, list(labels), skipped, notes, shapes)


def first_shapes(listing: Listing, options: IngestOptions, threads: int) -> np.ndarray:
    results = _in_parallel(
        itertools.islice(listing.entries(), _CHUNK), Storing(options.preprocessing(1)), 0, threads
    )
    return np.array([image.shape for _, image in results if not isinstance(image, str)])


def try_sample(flag: str, listing: Listing, options: IngestOptions) -> None:
    """Refuses a listing of which too many images, taken evenly from all of it, cannot be read."""
    sample = itertools.islice(listing.entries(), 0, None, max(1, listing.count // _SAMPLE))
    results = list(_in_parallel(sample, Storing(options.preprocessing(1)), 0, threads=1))
    unread = [(entry, image) for entry, image in results if isinstance(image, str)]
    faults = [{"path": entry.path, "reason": reason} for entry, reason in unread if entry.expected]
    _check_readable(flag, len(results) - len(unread), faults, options)


def _check_readable(flag: str, readable: int, faults: list[dict[str, str]], options: IngestOptions) -> None:
    name = options.spelled(flag)
    if len(faults) > options.max_unreadable * (readable + len(faults)):
        examples = "".join(f"\n  {fault['path']}: {fault['reason']}" for fault in faults[:5])
        raise InputError(
            f"{name}: {len(faults)} of the {readable + len(faults)} images tried cannot be read. Mend or "
            f"remove them, or raise --ingest_max_unreadable from {options.max_unreadable}.{examples}"
        )
    if not readable:
        raise InputError(f"{name}: it holds no readable image. Give JPEG, PNG, WebP, TIFF, BMP, GIF or HEIC.")


def _in_parallel(
    entries: Iterator[Entry], storing: Storing, seed: int, threads: int, known: Known | None = None
) -> Iterator[tuple[Entry, Image | str]]:
    """Each entry with its image or the reason for none, in order. Pillow works outside the GIL."""

    def task(chunk: list[Entry]) -> list[tuple[Entry, Image | str]]:
        return [(entry, _decode(entry, storing, seed, known)) for entry in chunk]

    for done in ahead(task, iter(lambda: list(itertools.islice(entries, _CHUNK)), []), threads):
        yield from done


def _decode(entry: Entry, storing: Storing, seed: int, known: Known | None) -> Image | str:
    file = _file_digest(entry.content)
    if known and file and (image := known(file)):
        return image
    try:
        with opened(entry.content, storing.own) as picture:
            fitted, raster = storing.own.fitted(picture.rgb), picture.measured
            # Hashed before any size or range, so that neither duplicates nor splits depend on those.
            shown = digest(picture.rgb, seed)
            held = digest(picture.original, seed) if raster or picture.see_through else shown
            seeded = held if raster else shown
            own = digest(raster or picture.rgb, 0) if seed else seeded
            flat = picture.looks_flat(storing.largest.fitted(picture.rgb) if storing.largest else fitted)
            look = ERASED if flat and picture.has_content() else FLAT if flat else FINE
            # Bytes keep their tones in any type, however dark they are.
            span = raster and (raster.file_range if raster.were_bytes else raster.span)
            measured = (KINDS.index(raster.kind), span) if raster else (NO_KIND, (0, 0))
            facts = (
                own,
                seeded,
                file,
                short_digest(fitted.tobytes()),
                held,
                shown,
                picture.side,
                look,
                *measured,
                near_copies.thumbnail(picture.rgb),
            )
            stored = fitted.tobytes() if storing.raw else storing.file(entry.content, picture)
            scale = picture.side / math.sqrt(math.prod(size := picture.rgb.size))
            return Image(stored, (scale * size[1], scale * size[0]), facts, picture.notes)
    except UnreadableImage as error:
        return error.reason


def _file_digest(content: Content) -> bytes:
    """Empty for an array, which has no decoding to save, and for what cannot be read."""
    if isinstance(content, Path):
        with contextlib.suppress(OSError, ValueError):
            return short_digest(file_digest(content).encode())
    return short_digest(content) if isinstance(content, bytes) else b""
