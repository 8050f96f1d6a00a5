"""Lists, decodes, splits and stores both domains, then says what it found."""

import dataclasses
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from components.core import console
from components.core.files import write_json
from components.core.records import Ingested
from components.core.runtime import thread_count
from components.core.shared_options import PretrainedOptions, RuntimeOptions
from components.core.sizes import Size, scaled, side_of, size_of, spelled
from components.core.stage import PICTURES, Context, Settings
from components.core.text import printable
from components.data.classes import spellings
from components.data.decoding.images import Preprocessing
from components.data.decoding.rasters import Range
from components.data.options import comma_list
from components.data.readers.listing import Listing
from components.data.splits import TRAIN
from components.data.store import DOMAINS, NO_LABEL, Dataset
from components.ingest import (
    IngestOptions,
    baseline,
    checks,
    contents,
    decoding,
    given,
    overview,
    picks,
    tones,
)
from components.ingest.domain import Domain, arrange
from components.ingest.earlier import FACTS, Earlier, with_stored
from components.ingest.storing import Storing

_MOST_THREADS = 16


def run(context: Context) -> str:
    scratch = context.folder / "scratch"
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        return _ingest(context, scratch)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def try_data(settings: Settings, scratch: Path) -> None:
    """Refuses what `run` would, as far as the listings and a sample of the images tell."""
    options = settings[IngestOptions]
    for flag, listing in contents.of(scratch, options, settings[RuntimeOptions]).items():
        decoding.try_sample(flag, listing, options)


def _ingest(context: Context, scratch: Path) -> str:
    folder = context.folder
    options = context.settings[IngestOptions]
    runtime = context.settings[RuntimeOptions]
    pretrained = context.settings[PretrainedOptions]
    before = context.parent and Dataset(context.parent["ingest"])
    given.check_readable(context.rounds, options.manifest_encoding)
    listings = contents.of(scratch, options, runtime, contents.classes_of_update(context))
    threads = min(thread_count(runtime), _MOST_THREADS)
    by_data = pretrained.pretrained == "auto" and not pretrained.named and not before
    tried: dict[str, Any] = {}

    def sizes_for(side: float, like: Size) -> tuple[Size, tuple[Size, ...]]:
        if before:
            return before.image_size, tuple(map(size_of, before.summary.sizes))
        suits = (
            tried.get("suits", side >= picks.PHOTOGRAPH_SIDE) if by_data else pretrained.pretrained != "none"
        )
        like = size_of(options.image_size) if options.image_size else like
        size = like if options.image_size else picks.image_size(side, like)[0]
        return size, (scaled(like, tried.get("side", picks.PRETRAINED_SIZE)),) if suits else ()

    def try_a_network() -> dict[str, Any]:
        from components.ingest import trial  # slow to import

        return trial.outcome(context, Dataset(folder), threads, 0 if options.image_size else side)

    # The sizes follow the training images, which are known only after decoding. A guess from the first few
    # nearly always saves a second pass.
    side, like = picks.typical(
        decoding.first_shapes(listings[x], options, threads) for x in DOMAINS if not before
    )
    sizes, wanted = None, sizes_for(side, like)
    while sizes != wanted:
        size, further = sizes = wanted
        domains, names, ranges = _read(context, listings, scratch, size, further, threads)
        summaries = {}
        for name, domain in domains.items():
            usable = domain.usable_labels(options.labels_per_class if name == "target" else None)
            given_as = [spec for flag, spec in options.data().items() if flag.rstrip("_0123456789") == name]
            domain.write(folder / name, _storing(context, size, further), usable, several=len(given_as) > 1)
            labeled = int(np.count_nonzero(usable != NO_LABEL))
            own = {"name": " + ".join(given_as), "labeled": labeled, "ranges": ranges[name]}
            summaries[name] = replace(domain.summary(names), **own)
        steps = _preprocessing(context, size, ranges["target"]).to_dict()
        summary = Ingested(names, steps, summaries["source"], summaries["target"])
        summary.sizes = {spelled(each): options.preprocessing(each).resize for each in further}
        summary.write(folder)  # enough to read the images by
        trained = (x.decoded.shapes[x.rows[x.splits == TRAIN]] for x in domains.values() if not before)
        side, like = picks.typical(trained)
        source = Dataset(folder).subset("source", "train").labeled
        picked, why = (
            (before.picks, {}) if before else picks.pick(source, (size, *further), options.color_matters)
        )
        tried = tried or (try_a_network() if by_data else {})
        wanted = sizes_for(side, like)

    warnings = [f"{flag}: {text}" for flag, listing in listings.items() for text in listing.warnings]
    for name, domain in domains.items():
        warnings += (f"{name}: {text}" for text in checks.domain_warnings(domain, names))
        if _preprocessing(context, size).decoding:
            warnings += (f"{name}: {text}" for text in tones.warnings(domain, ranges[name]))
    warnings += checks.pair_warnings(domains, names, options.labels_per_class)
    warnings += baseline.write(options, Dataset(folder)) if options.baseline else ()
    doubts = list(checks.doubts(domains))
    reasons = {} if options.image_size else {"image_size": picks.image_size(side, like)[1]}
    why |= {"pretrained": tried["reason"]} if "reason" in tried else {}
    summary.picks = picked
    summary.fitness = tried.get("fitness")
    summary.pick_reasons = before.summary.pick_reasons if before else reasons | why
    summary.warnings = [printable(text) for text in warnings + doubts]
    summary.doubts = doubts
    summary.write(folder)
    np.savez(folder / FACTS, source=domains["source"].decoded.facts, target=domains["target"].decoded.facts)
    overview.contact_sheet(Dataset(folder)).save(folder / "contact_sheet.png")
    if shown := overview.table(summary) if context.alone else overview.surprises(summary):
        console.say(shown)
    for text in summary.warnings:
        console.warn(text)
    return overview.line(summary)


def _preprocessing(context: Context, size: Size, ranges: Mapping[str, Range] | None = None) -> Preprocessing:
    """An update knows its parent's images by their pixels, so it keeps the parent's decoder."""
    steps = context.settings[IngestOptions].preprocessing(size, ranges)
    plain = context.parent and "decoding" not in Dataset(context.parent["ingest"]).preprocessing
    return dataclasses.replace(steps, decoding=None) if plain else steps


def _storing(
    context: Context, size: Size, further: Sequence[Size], ranges: Mapping[str, Range] | None = None
) -> Storing:
    return Storing(
        _preprocessing(context, size, ranges),
        _preprocessing(context, max(size, *further, key=side_of), ranges) if further else None,
    )


def _read(
    context: Context,
    listings: Mapping[str, Listing],
    scratch: Path,
    size: Size,
    further: Sequence[Size],
    threads: int,
) -> tuple[dict[str, Domain], list[str], dict[str, dict[str, Range]]]:
    """Both domains; their classes, the source's and then the target's own; and their ranges of values."""
    options = context.settings[IngestOptions]
    count = sum(listing.count for listing in listings.values())
    names: dict[str, str] = {}
    before = Dataset(context.parent["ingest"]) if context.parent else None
    earlier = {name: Earlier(before, name) for name in DOMAINS} if before else {}
    count -= min(count, sum(len(each.splits) for each in earlier.values()))
    kept = min(count, len(DOMAINS) * (options.max_images or count))
    checks.check_space(scratch, count + kept, _storing(context, size, further).most_bytes)
    domains: dict[str, Domain] = {}
    named = given.named_in(context.rounds, options.manifest_encoding)
    ranges = {name: dict(before.summary[name].ranges) for name in DOMAINS} if before else {}

    def decode(name: str) -> decoding.Decoded:
        own = {flag: listing for flag, listing in listings.items() if flag.startswith(name)}
        storing, old = _storing(context, size, further, ranges.get(name)), earlier.get(name)
        wanted = comma_list(options.target_classes or "") if name == "source" else ()
        found = decoding.decode(
            own, scratch / f"{name}.raw", options, storing, threads, old.image if old else None
        )
        found = old.completed(found, named, wanted) if old else found
        others = context.parent.ingests if context.parent and name == "target" else ()
        return with_stored(found, map(Dataset, others), named, storing)

    def arranged(name: str, decoded: decoding.Decoded) -> Domain:
        classes = {key: index for index, key in enumerate(names)}
        favored = None if name == "source" else options.labels_per_class
        labeled = None
        if name == "target" and context.rounds:
            seen = Dataset(context.previous) if context.previous else None
            labeled = given.Given.of(context.rounds, decoded, names, options.manifest_encoding, seen)
            write_json(context.folder / PICTURES, labeled.pictures)
        found = arrange(
            decoded, classes, name == "source", options.max_images, favored, earlier.get(name), labeled
        )
        shared = name == "target" and (not before.classes_differ if before else not decoded.labels)
        if shared and found.classes and set(found.classes).isdisjoint(source := domains["source"].classes):
            # Its only labels are of classes that were added, which does not make it a task of its own.
            return dataclasses.replace(found, classes=source + found.classes)
        return found

    for name in DOMAINS:
        decoded = decode(name)
        if name == "source":
            checks.check_source_classes(options.data()[name], decoded.labels)
        for key, variants in spellings(decoded.labels).items():
            names.setdefault(key, variants[0])
        if name == "target" and context.rounds:  # a table may give a class that no folder has
            for key, variants in spellings(
                contents.classes_of_update(context) or comma_list(options.new_classes or "")
            ).items():
                names.setdefault(key, variants[0])
        domains[name] = arranged(name, decoded)
        # The range follows the training images, so it is known only now. The splits do not depend on it.
        if not before:
            ranges[name] = {} if options.range else ranges.get("source", {}) | tones.ranges_of(domains[name])
            if ranges[name] and (decoded.facts["kind"] != decoding.NO_KIND).any():
                domains[name] = arranged(name, decode(name))
        if _preprocessing(context, size).decoding:
            tones.check(options.spelled(name), domains[name].decoded, options.max_unreadable)
    checks.check_trainable(options.spelled("source"), domains["source"], list(names.values()))
    return domains, list(names.values()), ranges
