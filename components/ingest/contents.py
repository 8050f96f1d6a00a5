"""Lists the data, and settles which of its labels are classes."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

from components.core.records import Trained
from components.core.shared_options import RuntimeOptions
from components.core.stage import Context
from components.core.text import quoted
from components.data.classes import class_key, spellings
from components.data.options import comma_list
from components.data.readers.listing import Entry, Listing
from components.data.readers.registry import reader_for
from components.data.store import Dataset
from components.data.tables import label_rounds
from components.ingest import IngestOptions, checks, known_classes, new_classes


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
                listing = _without_labels(listing, keep_splits=location.labeled)
            checks.check_listing(listing)
        listings[flag] = listing
    sources = {flag: listing for flag, listing in listings.items() if flag.startswith("source")}
    labels = frozenset().union(*(each.labels for each in sources.values()))
    for flag, listing in sources.items() if classes is None else ():
        checks.check_source_classes(options.data()[flag], listing.labels and labels, listing.warnings)
    for flag, listing in listings.items():
        checks.check_names(options.spelled(flag), listing.labels, labels)

    # One folder of any name, such as `photos`, is how unlabeled images usually come.
    known, target = spellings(labels), spellings(listings["target"].labels)
    if classes is None and len(target) == 1 and target.keys().isdisjoint(known):
        warning = f"its one label, {quoted(target)}, is no class of the source, so it counts as unlabeled."
        listing = _without_labels(listings["target"], keep_splits=True)
        listings["target"] = dataclasses.replace(listing, warnings=(*listing.warnings, warning))
    if options.target_classes is not None:
        own = listings["target"] if classes is None else new_classes.within(listings["target"], classes)
        usable = frozenset() if options.labels_per_class == 0 else own.labels
        for flag, listing in sources.items():
            listings[flag] = known_classes.narrowed(listing, usable, options.target_classes, labels)
    if classes is None:
        return listings
    new_classes.check_found(added := comma_list(options.new_classes or ""), listings, classes)
    allowed = [*classes, *added, *comma_list(options.target_classes or "")]
    return {flag: new_classes.within(each, allowed) for flag, each in listings.items()}


def classes_of_update(context: Context) -> list[str] | None:
    """Those that an update has without --new_classes or by its tables of labels."""
    if not context.parent:
        return None
    options = context.settings[IngestOptions]
    known = [*Dataset(context.parent["ingest"]).classes, *Trained.read(context.parent["retrain"]).classes]
    labels = {
        class_key(row.label)
        for x in context.rounds
        for row in label_rounds.read(x.file, options.manifest_encoding)
    }
    return known + [name for name in comma_list(options.new_classes or "") if class_key(name) in labels]


def _without_labels(listing: Listing, keep_splits: bool) -> Listing:
    def entries() -> Iterator[Entry]:
        for entry in listing.entries():
            yield dataclasses.replace(entry, label=None, split=entry.split if keep_splits else None)

    return dataclasses.replace(listing, labels=frozenset(), entries=entries)
