"""Lists, decodes, splits and stores both domains, then says what it found."""

import dataclasses
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from components.core import console
from components.core.files import write_json
from components.core.records import Ingested, Trained
from components.core.runtime import thread_count
from components.core.shared_options import PretrainedOptions, RuntimeOptions
from components.core.sizes import Size, scaled, side_of, size_of, spelled
from components.core.stage import PICTURES, Context, Settings
from components.core.text import printable
from components.data.classes import class_key, spellings
from components.data.decoding.rasters import Range
from components.data.options import comma_list
from components.data.splits import TRAIN
from components.data.store import DOMAINS, Dataset
from components.ingest import IngestOptions, baseline, checks, contents, decoding, overview, picks, tones
from components.ingest.domain import Domain, arrange
from components.ingest.earlier import FACTS, Earlier, with_stored
from components.ingest.given import Given, Tables
from components.ingest.storing import Storing

_MOST_THREADS = 16


def run(context: Context) -> str:
    folder, options = context.folder, context.settings[IngestOptions]
    shutil.rmtree(scratch := folder / "scratch", ignore_errors=True)
    try:
        intake = _Intake(context, scratch)
        if before := intake.before:
            domains, summary = intake.store([before.image_size, *map(size_of, before.summary.sizes)])
            summary.picks, summary.pick_reasons = before.picks, before.summary.pick_reasons
        else:
            domains, summary = _store_and_pick(context, intake)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)

    warnings = [f"{flag}: {text}" for flag, listing in intake.listings.items() for text in listing.warnings]
    for name, domain in domains.items():
        warnings += (f"{name}: {text}" for text in checks.domain_warnings(domain, summary.classes))
        if "decoding" in summary.preprocessing:
            warnings += (f"{name}: {text}" for text in tones.warnings(domain))
    warnings += checks.pair_warnings(domains, summary.classes)
    warnings += baseline.write(options, Dataset(folder)) if options.baseline else ()
    summary.doubts = list(checks.doubts(domains))
    summary.warnings = [printable(text) for text in warnings + summary.doubts]
    summary.write(folder)
    np.savez(folder / FACTS, source=domains["source"].decoded.facts, target=domains["target"].decoded.facts)
    overview.contact_sheet(Dataset(folder)).save(folder / "contact_sheet.png")
    if shown := overview.table(summary, in_full=context.alone):
        console.say(shown)
    for text in summary.warnings:
        console.warn(text)
    return overview.line(summary)


def try_data(settings: Settings, scratch: Path) -> None:
    """Refuses what `run` would, as far as the listings and a sample of the images tell."""
    options = settings[IngestOptions]
    for flag, listing in contents.of(scratch, options, settings[RuntimeOptions]).items():
        decoding.try_sample(flag, listing, options)


def _store_and_pick(context: Context, intake: "_Intake") -> tuple[dict[str, Domain], Ingested]:
    """A first ingest reads from the data what the options leave open, which an update inherits."""
    options, pretrained = context.settings[IngestOptions], context.settings[PretrainedOptions]
    by_data = pretrained.pretrained == "auto" and not pretrained.named
    tried: dict[str, Any] = {}

    def sizes_for(side: float, like: Size) -> list[Size]:
        suits = (
            tried.get("suits", side >= picks.PHOTOGRAPH_SIDE) if by_data else pretrained.pretrained != "none"
        )
        like = size_of(options.image_size) if options.image_size else like
        size = like if options.image_size else picks.image_size(side, like)[0]
        return [size, scaled(like, tried.get("side", picks.PRETRAINED_SIZE))] if suits else [size]

    # The sizes follow the training images, which are known only after decoding. A guess from the first few
    # nearly always saves a second pass.
    first = (decoding.first_shapes(intake.listings[name], options, intake.threads) for name in DOMAINS)
    sizes, wanted = list[Size](), sizes_for(*picks.typical(first))
    while sizes != wanted:
        domains, summary = intake.store(sizes := wanted)
        data = Dataset(context.folder)
        side, like = picks.typical(x.decoded.shapes[x.rows[x.splits == TRAIN]] for x in domains.values())
        if by_data and not tried:
            from components.ingest import trial  # slow to import

            tried = trial.outcome(context, data, intake.threads, 0 if options.image_size else side)
        wanted = sizes_for(side, like)

    summary.picks, reasons = picks.pick(data.subset("source", "train").labeled, sizes, options.color_matters)
    summary.pick_reasons = {} if options.image_size else {"image_size": picks.image_size(side, like)[1]}
    summary.pick_reasons |= reasons | ({"pretrained": tried["reason"]} if "reason" in tried else {})
    summary.fitness = tried.get("fitness")
    return domains, summary


class _Intake:
    """The data as listed, with its tables of labels and the ingest `before`, which an update continues."""

    def __init__(self, context: Context, scratch: Path) -> None:
        options, runtime = context.settings[IngestOptions], context.settings[RuntimeOptions]
        self._context, self._options, self._scratch = context, options, scratch
        self._tables = Tables(context.rounds, options.manifest_encoding)
        self.threads = min(thread_count(runtime), _MOST_THREADS)
        self.before, self._earlier, known = None, {}, None
        added = comma_list(options.new_classes or "")
        if context.parent:
            self.before = Dataset(context.parent["ingest"])
            self._earlier = {name: Earlier(self.before, name) for name in DOMAINS}
            known = [*self.before.classes, *Trained.read(context.parent["retrain"]).classes]
            known += [name for name in added if class_key(name) in self._tables.class_keys]
        self.listings = contents.of(scratch, options, runtime, known)
        self._for_tables = known or added  # a table may give a class that no folder has

    def store(self, sizes: Sequence[Size]) -> tuple[dict[str, Domain], Ingested]:
        """For the run's size and any for pretrained networks. The summary is enough to read the images by."""
        options, folder, storing = self._options, self._context.folder, self._storing(sizes)
        count = sum(listing.count for listing in self.listings.values())
        count -= min(count, sum(len(each.splits) for each in self._earlier.values()))
        kept = min(count, len(DOMAINS) * (options.max_images or count))
        checks.check_space(self._scratch, count + kept, storing.most_bytes)
        names: dict[str, str] = {}  # the classes by their keys: the source's, and then the target's own
        source = self._domain("source", sizes, names)
        domains = {"source": source, "target": self._domain("target", sizes, names, source)}
        classes, summaries = list(names.values()), {}
        checks.check_trainable(options.spelled("source"), source, classes)
        for name, domain in domains.items():
            given_as = [spec for flag, spec in options.data().items() if flag.rstrip("_0123456789") == name]
            domain.write(folder / name, storing, several=len(given_as) > 1)
            summaries[name] = domain.summary(" + ".join(given_as), classes)
        steps = self._storing(sizes, domains["target"].ranges).own.to_dict()
        summary = Ingested(classes, steps, summaries["source"], summaries["target"])
        summary.sizes = {spelled(each): options.preprocessing(each).resize for each in sizes[1:]}
        summary.write(folder)
        return domains, summary

    def _storing(self, sizes: Sequence[Size], ranges: Mapping[str, Range] | None = None) -> Storing:
        """An update knows its parent's images by their pixels, so it keeps the parent's decoder."""
        own, largest = (self._options.preprocessing(x, ranges) for x in (sizes[0], max(sizes, key=side_of)))
        if self.before and "decoding" not in self.before.preprocessing:
            own, largest = (dataclasses.replace(each, decoding=None) for each in (own, largest))
        return Storing(own, largest if len(sizes) > 1 else None)

    def _domain(
        self, name: str, sizes: Sequence[Size], names: dict[str, str], source: Domain | None = None
    ) -> Domain:
        """The target takes the `source`'s ranges of values where it has none of its own."""
        options, before = self._options, self.before
        ranges = before.summary[name].ranges if before else {}
        domain = self._read(name, storing := self._storing(sizes, ranges), names)
        # The range follows the training images, so it is known only now. The splits do not depend on it.
        if not before and not options.range:
            ranges = (source.ranges if source else {}) | tones.ranges_of(domain)
            if ranges and (domain.decoded.facts["kind"] != decoding.NO_KIND).any():
                domain = self._read(name, self._storing(sizes, ranges), names)
        if storing.own.decoding:
            tones.check(options.spelled(name), domain.decoded, options.max_unreadable)
        shared = not before.classes_differ if before else not domain.decoded.labels
        if source and shared and domain.classes and set(domain.classes).isdisjoint(source.classes):
            # Its only labels are of classes that were added, which does not make it a task of its own.
            domain = dataclasses.replace(domain, classes=source.classes + domain.classes)
        return dataclasses.replace(domain, ranges=ranges)

    def _read(self, name: str, storing: Storing, names: dict[str, str]) -> Domain:
        """Decodes and arranges a domain, and adds its classes to `names`."""
        context, options, earlier = self._context, self._options, self._earlier.get(name)
        own = {flag: listing for flag, listing in self.listings.items() if flag.startswith(name)}
        known = earlier.image if earlier else None
        decoded = decoding.decode(own, self._scratch / f"{name}.raw", options, storing, self.threads, known)
        if earlier:
            wanted = comma_list(options.target_classes or "") if name == "source" else ()
            decoded = earlier.completed(decoded, self._tables.named, wanted)
        if name == "source":
            checks.check_source_classes(options.spelled(name), decoded.labels)
        _add_classes(names, decoded.labels)
        labeled = None
        if name == "target" and context.rounds:
            others = map(Dataset, context.parent.ingests if context.parent else ())
            decoded = with_stored(decoded, others, self._tables.named, storing)
            _add_classes(names, self._for_tables)
            labeled = Given(
                self._tables, decoded, names, Dataset(context.previous) if context.previous else None
            )
            write_json(context.folder / PICTURES, labeled.pictures)
        classes = {key: index for index, key in enumerate(names)}
        per_class = None if name == "source" else options.labels_per_class
        return arrange(decoded, classes, name == "source", options.max_images, per_class, earlier, labeled)


def _add_classes(names: dict[str, str], labels: Iterable[str]) -> None:
    for key, variants in spellings(labels).items():
        names.setdefault(key, variants[0])
