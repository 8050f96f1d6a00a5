"""Decides which of a domain's images are kept, in which split and with which label, and stores them."""

import collections
import dataclasses
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from components.core.files import link_or_copy, write_json, write_rows
from components.core.records import DomainSummary
from components.core.sizes import shape_of
from components.data import shards
from components.data import splits as splitting
from components.data.classes import class_key
from components.data.decoding.rasters import Range
from components.data.splits import TRAIN
from components.data.store import NO_CLASS, NO_LABEL, SPLITS, ranks
from components.ingest import near_copies
from components.ingest.decoding import NO_GROUP, Decoded
from components.ingest.earlier import GONE, Earlier
from components.ingest.given import NO_PURPOSE, Given
from components.ingest.storing import Storing

OVER_THE_CAP = "beyond --ingest_max_images"


@dataclasses.dataclass(frozen=True)
class Domain:
    """The rows to store, in the order of their hashes, which says nothing of labels or paths."""

    decoded: Decoded
    rows: np.ndarray  # into `decoded`
    splits: np.ndarray
    labels: np.ndarray  # with those that will be hidden
    classes: list[int]
    duplicates: int
    left_out: dict[int, str]  # rows of `decoded`, each with the reason
    warnings: list[str]
    given: np.ndarray  # whether --target_labels_from gave the label
    earlier: Earlier | None
    origins: np.ndarray  # the rows in `earlier`, or -1
    no_class: np.ndarray  # whether that label is "none of these"
    groups: np.ndarray  # images with the same number are one piece of evidence
    near_copies: int  # images that the data holds out, though it trains on nearly the same
    per_class: int | None  # how many labels of each class are usable; None for all
    ranges: dict[str, Range] = dataclasses.field(default_factory=dict)  # of values, by kind of number

    @property
    def leaked(self) -> int:
        """How many held-out images the earlier version trained on."""
        before = self.earlier.splits[self.origins] if self.earlier else self.splits
        return int(np.count_nonzero((self.origins >= 0) & (before == TRAIN) & (self.splits != TRAIN)))

    def fact(self, name: str) -> np.ndarray:
        return self.decoded.facts[name][self.rows]

    @property
    def usable_labels(self) -> np.ndarray:
        """All labels, or only those of each class's first `per_class` training images and those given."""
        return np.where(self.given, self.labels, _usable(self.labels, self.splits, self.per_class))

    def write(self, folder: Path, storing: Storing, several: bool) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        self._write_images(folder, storing)
        np.save(folder / "ids.npy", self.fact("id"))
        np.save(folder / "splits.npy", self.splits)
        np.save(folder / "labels.npy", self.usable_labels)
        np.save(folder / "scoring_labels.npy", self.labels)
        np.save(folder / "groups.npy", self.groups)
        if self.no_class.any():
            np.save(folder / "no_class.npy", self.no_class)
        if several:
            np.save(folder / "sources.npy", self.fact("origin"))
        if self.earlier:
            np.save(folder / "origins.npy", self.origins)
            arrivals = self.earlier.arrivals
            np.save(folder / "arrivals.npy", np.append(arrivals, arrivals.max() + 1)[self.origins])
        write_json(folder / "paths.json", [self.decoded.paths[row] for row in self.rows])

    def _write_images(self, folder: Path, storing: Storing) -> None:
        """Links the earlier version's shards, and adds one for the images that are new."""
        new, shape = self.origins < 0, shape_of(storing.own.resize)
        side = shape[0] if storing.raw else shards.FILES
        places, index = self.fact("bytes")[new], np.zeros((len(new), 3), np.int64)
        earlier, before = shards.images_in(self.earlier.folder) if self.earlier else ([], index)
        for number, shard in enumerate(earlier):
            for its_side, path in shard.items():
                link_or_copy(path, shards.path_of(folder, number, its_side))
        lengths = np.ones(len(places), int) if storing.raw else np.diff(places)[:, 0]
        index[~new] = before[self.origins[~new]]
        index[new] = np.stack(
            [np.full(len(places), len(earlier)), lengths.cumsum() - lengths, lengths.cumsum()], 1
        )

        def images() -> Iterator[np.ndarray]:
            with self.decoded.pixels.open("rb", buffering=0) as file:
                for start, stop in places.tolist():
                    file.seek(start)
                    stored = np.frombuffer(file.read(stop - start), np.uint8)
                    yield stored.reshape(1, *shape, 3) if storing.raw else stored

        in_order = storing.raw and not earlier
        if new.any():
            path = folder / "images.npy" if in_order else shards.path_of(folder, len(earlier), side)
            write_rows(path, int(lengths.sum()), images())
        if not in_order:
            np.save(folder / shards.INDEX, index)

    def summary(self, given_as: str, names: Sequence[str]) -> DomainSummary:
        labeled = self.labels != NO_LABEL
        counts = np.zeros((len(names), len(SPLITS)), int)
        np.add.at(counts, (self.labels[labeled], self.splits[labeled]), 1)
        left_out = [{"path": self.decoded.paths[row], "reason": x} for row, x in self.left_out.items()]
        train, validation, test = counts.sum(0).tolist()
        return DomainSummary(
            classes=[names[index] for index in self.classes],
            name=given_as,
            found=len(self.decoded.paths) + len(self.decoded.skipped),
            train=train,
            validation=validation,
            test=test,
            unlabeled=int(np.count_nonzero(~labeled)),
            duplicates=self.duplicates,
            labeled=int(np.count_nonzero(self.usable_labels != NO_LABEL)),
            given=int(self.given.sum()),
            new=int(np.count_nonzero(self.origins < 0)),
            per_class={names[i]: dict(zip(SPLITS, counts[i].tolist(), strict=True)) for i in self.classes},
            skipped=self.decoded.skipped + left_out,
            ranges=self.ranges,
        )


def _usable(labels: np.ndarray, splits: np.ndarray, per_class: int | None) -> np.ndarray:
    if per_class is None:
        return labels
    labels = np.where(splits == TRAIN, labels, NO_LABEL)
    return np.where(ranks(labels) < per_class, labels, NO_LABEL).astype(np.int32)


def arrange(
    decoded: Decoded,
    classes: Mapping[str, int],
    stratified: bool,
    most: int | None,
    per_class: int | None,
    earlier: Earlier | None,
    labeled: Given | None,
) -> Domain:
    """Merges copies, splits and thins a domain. Unless `stratified`, no hidden label affects any of it.

    Thinning spares `per_class` training labels of each class, or with None all labels.
    """
    facts = decoded.facts
    table = np.array([*(classes[class_key(label)] for label in decoded.labels), NO_LABEL], np.int32)
    found_labels = table[facts["label"]]
    _, picture = np.unique(facts["hash"], return_inverse=True)  # the same number for copies
    rows, warnings = _one_of_each(picture, found_labels, decoded)
    labels = found_labels[rows]

    given = np.zeros(len(rows), np.int8)
    np.maximum.at(given, picture, facts["split"])
    if across := len(np.unique(picture[facts["split"] != given[picture]])):
        warnings.append(f"{across} held-out images have copies outside their split; the copies are dropped.")
    strata = labels if stratified else np.minimum(labels, 0)
    alike = near_copies.by_pixels(facts["thumbnail"][rows], facts["side"][rows])
    blind = labels if stratified else np.full(len(rows), NO_LABEL)
    derived = near_copies.by_name(decoded.paths, classes)[rows]
    small = near_copies.unless_large(alike, near_copies.MOST_BY_PIXELS)
    near, leaks = zip(*(near_copies.within(x, given, blind) for x in (derived, small)), strict=True)
    groups = _related(picture, facts["group"], *(each[picture] for each in near))
    splits, more = splitting.assign(given, groups, strata, labels_to_come=not stratified)
    origins = earlier.origins(facts)[rows] if earlier else np.full(len(rows), -1)
    scenes = [derived, alike]
    if earlier:
        splits = splitting.continued(splits, groups, np.where(origins < 0, -1, earlier.splits[origins]))
        scenes.append(np.where(origins < 0, NO_GROUP, earlier.groups[origins]))
    # The data's own groups have the last word, since distinct parts may look alike.
    scenes = [np.where(facts["group"] == NO_GROUP, each[picture], NO_GROUP) for each in scenes]

    named = np.flatnonzero(labeled.labels != NO_LABEL if labeled else [])
    chosen = np.isin(np.arange(len(rows)), picture[named])
    usable = chosen | (_usable(labels, splits, per_class) != NO_LABEL)
    kept = splitting.thinned(splits, strata, most or len(rows), usable)
    left_out = dict.fromkeys(np.sort(rows[~kept]).tolist(), OVER_THE_CAP)
    # Given labels come last, so that they move no other image.
    if labeled:
        purposes, more = labeled.purposes[named], more + labeled.warnings
        labels[picture[named]] = labeled.labels[named]
        splits[picture[named]] = np.where(purposes == NO_PURPOSE, splits[picture[named]], purposes)
    no_class, labels = labels == NO_CLASS, np.maximum(labels, NO_LABEL)
    if decoded.gone:
        more.append(
            f"{decoded.gone:,} images of earlier versions are no longer there, such as "
            f"{decoded.paths[-1].removesuffix(GONE)}. The run's copies are still used; a whole new run would "
            "leave them out."
        )
    return Domain(
        decoded,
        rows[kept],
        splits[kept],
        labels[kept],
        classes=sorted({*table[:-1].tolist(), *labels[chosen & ~no_class].tolist()}),
        duplicates=len(facts) - len(rows),
        left_out=left_out,
        warnings=warnings + more,
        given=chosen[kept],
        earlier=earlier,
        origins=origins[kept],
        no_class=no_class[kept],
        groups=np.unique(_related(picture, facts["group"], *scenes)[kept], return_inverse=True)[1],
        near_copies=max(leaks),
        per_class=per_class,
    )


def _one_of_each(picture: np.ndarray, labels: np.ndarray, decoded: Decoded) -> tuple[np.ndarray, list[str]]:
    """A row for each picture: of copies, one with their commonest label, and held out if any such is."""
    rows = np.empty(picture.max() + 1, np.int64)
    rows[picture] = np.arange(len(picture))
    copies = collections.defaultdict(list)
    for row in np.flatnonzero(np.bincount(picture)[picture] > 1):
        copies[picture[row]].append(row)
    conflicts = []
    for each, members in copies.items():
        votes = collections.Counter(labels[row] for row in members if labels[row] != NO_LABEL)
        rows[each] = min(
            members, key=lambda row: (-votes[labels[row]], -decoded.facts["split"][row], labels[row])
        )
        if len(votes) > 1:
            other = next(row for row in members if labels[row] not in (NO_LABEL, labels[rows[each]]))
            conflicts.append(f"{decoded.paths[rows[each]]} (kept) and {decoded.paths[other]}")
    if not conflicts:
        return rows, []
    return rows, [
        f"{len(conflicts)} images are duplicates with different labels: {'; '.join(conflicts[:5])}."
    ]


def _related(picture: np.ndarray, *kinds: np.ndarray) -> np.ndarray:
    """A number for each picture, shared within any group, and among groups with a picture in common."""
    nodes, starts, ends = (count := picture.max() + 1), [], []
    for group in kinds:
        starts.append(picture[group != NO_GROUP])
        ends.append(nodes + group[group != NO_GROUP])
        nodes += group.max() + 1
    return near_copies.connected(np.concatenate(starts), np.concatenate(ends), nodes)[:count]
