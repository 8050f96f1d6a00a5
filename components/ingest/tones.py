"""Chooses a domain's range of values, and makes sure that decoding has kept its pictures apart."""

from collections.abc import Iterator

import numpy as np

from components.core.errors import InputError
from components.data.decoding.rasters import KINDS, USUAL_RANGES, Range, range_of_many
from components.data.splits import TRAIN
from components.ingest.decoding import ERASED, FLAT, Decoded
from components.ingest.domain import Domain

_FEWEST = 5  # stray files of another depth set no range
_CURES = (
    "If a band is wrongly taken for transparency, name the others with --ingest_bands; if the pictures "
    "have the background's color, change --ingest_background; if the range of values does not suit them, "
    "set --ingest_range; if they are too fine, raise --image_size."
)


def ranges_of(domain: Domain) -> dict[str, Range]:
    """By kind of number, from the training images alone."""
    kinds, spans = (domain.fact(name)[domain.splits == TRAIN] for name in ("kind", "span"))
    return {
        kind: range_of_many(spans[kinds == index])
        for index, kind in enumerate(KINDS)
        if np.count_nonzero(kinds == index) >= min(_FEWEST, max(1, len(kinds)))
    }


def check(flag: str, decoded: Decoded, most: float) -> None:
    if len(lost := _lost(decoded)) > most * len(decoded.facts):
        raise InputError(
            f"{flag}: decoding erases what tells {len(lost):,} of its {len(decoded.facts):,} images from "
            f"others, such as {decoded.paths[lost[0]]}. {_CURES}"
        )


def warnings(domain: Domain) -> Iterator[str]:
    decoded = domain.decoded

    def some_of(rows: np.ndarray | list[int]) -> str:
        return f"{len(rows):,} images, such as {decoded.paths[rows[0]]}"

    used = {each for kind, each in domain.ranges.items() if KINDS.index(kind) in decoded.facts["kind"]}
    for black, white in sorted(used - set(USUAL_RANGES)):
        yield (
            f"pixel values are scaled so that {black:g} is black and {white:g} is white; see --ingest_range."
        )
    if len(lost := _lost(decoded)):
        yield f"decoding erases the content of {some_of(lost)}. {_CURES}"
    if len(flat := np.flatnonzero(decoded.facts["look"] == FLAT)):
        yield f"{some_of(flat)}, are nearly flat."
    if domain.duplicates > len(decoded.facts) / 10:
        yield f"{domain.duplicates:,} of its {len(decoded.facts):,} images are duplicates, and are kept once."
    for note, rows in decoded.notes.items():
        yield f"in {some_of(rows)}, {note}."


def _lost(decoded: Decoded) -> np.ndarray:
    """The rows that came out flat, or the same as another, though their files are neither."""
    facts = decoded.facts
    _, different = np.unique(facts["held"], return_index=True)
    _, picture, copies = np.unique(facts["shown"][different], return_inverse=True, return_counts=True)
    # Two files may well hold one picture in two depths.
    merged = np.isin(facts["held"], facts["held"][different[copies[picture] > 2]])
    return np.flatnonzero((facts["look"] == ERASED) | (merged & (facts["look"] != FLAT)))
