"""In an update, a new folder is more often next week's images than a new class."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping

from components.core.errors import InputError
from components.core.text import quoted
from components.data.classes import class_key
from components.data.readers.listing import Entry, Listing


def within(listing: Listing, classes: Collection[str]) -> Listing:
    """Images with any other label become unlabeled."""
    keys = set(map(class_key, classes))
    if not (others := {label for label in listing.labels if class_key(label) not in keys}):
        return listing

    def entries() -> Iterator[Entry]:
        return (dataclasses.replace(x, label=None) if x.label in others else x for x in listing.entries())

    warning = (
        f"the model has no class {quoted(sorted(others))}, so new images there count as unlabeled. "
        "--new_classes adds a class."
    )
    return Listing(listing.count, listing.labels - others, entries, (*listing.warnings, warning))


def check_found(names: Collection[str], listings: Mapping[str, Listing], known: Collection[str]) -> None:
    found = {
        class_key(label) for labels in (known, *(x.labels for x in listings.values())) for label in labels
    }
    if missing := [name for name in names if class_key(name) not in found]:
        raise InputError(f"--new_classes names {quoted(missing)}, which no folder and no label has.")
