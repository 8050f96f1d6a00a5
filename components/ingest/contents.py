"""Lists the data, and settles which of its labels are classes."""

import dataclasses
import difflib
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from components.core.errors import InputError
from components.core.shared_options import RuntimeOptions
from components.core.text import quoted
from components.data.classes import class_key, spellings
from components.data.options import comma_list
from components.data.readers.listing import Entry, Listing
from components.data.readers.registry import reader_for
from components.ingest import IngestOptions, checks


def of(
    scratch: Path, options: IngestOptions, runtime: RuntimeOptions, classes: Sequence[str] | None = None
) -> dict[str, Listing]:
    """Every data flag's listing, so that what can be refused is refused before any decoding.

    An update has `classes` already.
    """
    listings = {}
    for flag in options.data():
        location = options.location(flag, scratch / flag, runtime)
        location.scratch.mkdir(parents=True)
        with reader_for(flag, location) as reader:
            listing = reader.read(location)
            if not location.wants_labels:
                listing = _unlabeled(listing, keep_splits=location.labeled)
            checks.check_listing(listing)
        listings[flag] = listing
    sources = {flag: listing for flag, listing in listings.items() if flag.startswith("source")}
    labels = frozenset().union(*(each.labels for each in sources.values()))
    for flag, listing in sources.items() if classes is None else ():
        checks.check_source_classes(options.spelled(flag), listing.labels and labels, listing.warnings)
    for flag, listing in listings.items():
        checks.check_names(options.spelled(flag), listing.labels, labels)

    # One folder of any name, such as `photos`, is how unlabeled images usually come.
    known, target = spellings(labels), spellings(listings["target"].labels)
    if classes is None and len(target) == 1 and target.keys().isdisjoint(known):
        warning = f"its one label, {quoted(target)}, is no class of the source, so it counts as unlabeled."
        listings["target"] = _unlabeled(listings["target"], warning)
    if options.target_classes is not None:
        own = listings["target"].labels if classes is None else _among(listings["target"].labels, classes)
        usable = frozenset() if options.labels_per_class == 0 else own
        kept = _in_the_target(labels, usable, options.target_classes)
        listings |= {flag: _narrowed(listing, kept) for flag, listing in sources.items()}
    if classes is None:
        return listings
    added = comma_list(options.new_classes or "")
    found = _among(added, [*classes, *(label for each in listings.values() for label in each.labels)])
    if missing := [name for name in added if name not in found]:
        raise InputError(f"--new_classes names {quoted(missing)}, which no folder and no label has.")
    allowed = [*classes, *added, *comma_list(options.target_classes or "")]
    return {flag: _within(each, allowed) for flag, each in listings.items()}


def _among(labels: Iterable[str], classes: Iterable[str]) -> frozenset[str]:
    """The labels that spell one of these classes."""
    keys = set(map(class_key, classes))
    return frozenset(label for label in labels if class_key(label) in keys)


def _in_the_target(source: frozenset[str], usable: frozenset[str], text: str) -> frozenset[str]:
    """The `source`'s labels that --target_classes names. It must name the target's `usable` ones too."""
    names, known = comma_list(text), spellings(source | usable)
    for name in (name for name in names if class_key(name) not in known):
        near = [known[key][0] for key in difflib.get_close_matches(class_key(name), known, 1)]
        hint = f"Did you mean {near[0]!r}?" if near else f"The classes are {quoted(known)}."
        raise InputError(f"--target_classes names {name!r}, which is no class of the data. {hint}")
    if lacking := sorted(usable - _among(usable, names)):
        raise InputError(
            f"--target_classes lacks {quoted(lacking)}, which the target has labels of. Add them."
        )
    if len(spellings(kept := _among(source, names))) < 2:
        raise InputError(f"--target_classes must name two or more of the source's classes; got {text!r}.")
    return kept


def _narrowed(listing: Listing, labels: frozenset[str]) -> Listing:
    """Images without one of these labels are left out."""

    def entries() -> Iterator[Entry]:
        return (entry for entry in listing.entries() if entry.label in labels)

    return Listing(sum(1 for _ in entries()), labels & listing.labels, entries, listing.warnings)


def _within(listing: Listing, classes: Collection[str]) -> Listing:
    """In an update, a new folder is more often next week's images than a new class."""
    if not (others := listing.labels - _among(listing.labels, classes)):
        return listing
    warning = (
        f"the model has no class {quoted(sorted(others))}, so new images there count as unlabeled. "
        "--new_classes adds a class."
    )
    return _unlabeled(listing, warning, but=listing.labels - others)


def _unlabeled(
    listing: Listing, *warnings: str, but: frozenset[str] = frozenset(), keep_splits: bool = True
) -> Listing:
    def entries() -> Iterator[Entry]:
        for entry in listing.entries():
            label = entry.label if entry.label in but else None
            yield dataclasses.replace(entry, label=label, split=entry.split if keep_splits else None)

    return Listing(listing.count, but, entries, (*listing.warnings, *warnings))
