"""`--target_classes`: leaves out the source's images of classes that the target is known to lack."""

import dataclasses
import difflib
from collections.abc import Iterator

from components.core.errors import InputError
from components.core.text import quoted
from components.data.classes import class_key, spellings
from components.data.options import comma_list
from components.data.readers.listing import Entry, Listing


def narrowed(
    source: Listing, usable_target_labels: frozenset[str], text: str, others: frozenset[str] = frozenset()
) -> Listing:
    """`others` are the labels of any further sources."""
    labels = source.labels | others
    names = comma_list(text)
    keys, known = set(map(class_key, names)), spellings(labels | usable_target_labels)
    for name in (name for name in names if class_key(name) not in known):
        near = [known[key][0] for key in difflib.get_close_matches(class_key(name), known, 1)]
        hint = f"Did you mean {near[0]!r}?" if near else f"The classes are {quoted(known)}."
        raise InputError(f"--target_classes names {name!r}, which is no class of the data. {hint}")
    if lacking := sorted(label for label in usable_target_labels if class_key(label) not in keys):
        raise InputError(
            f"--target_classes lacks {quoted(lacking)}, which the target has labels of. Add them."
        )
    kept = frozenset(label for label in labels if class_key(label) in keys)
    if len(spellings(kept)) < 2:
        raise InputError(f"--target_classes must name two or more of the source's classes; got {text!r}.")

    def entries() -> Iterator[Entry]:
        return (entry for entry in source.entries() if entry.label in kept)

    return dataclasses.replace(
        source, count=sum(1 for _ in entries()), labels=kept & source.labels, entries=entries
    )
