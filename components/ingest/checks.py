"""What ingest refuses before decoding, and what it warns of afterwards."""

import collections
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path, PurePath

import numpy as np

from components.core.errors import InputError, RunError
from components.core.files import free_bytes
from components.core.text import printable, quoted, size
from components.data.classes import MAX_CLASSES, class_key, spellings
from components.data.readers.listing import Listing
from components.data.splits import TEST, TRAIN
from components.data.store import NO_LABEL
from components.ingest import near_copies
from components.ingest.domain import Domain


def check_listing(listing: Listing) -> None:
    if not listing.count:
        raise InputError("it holds no images.")
    if len(listing.labels) > MAX_CLASSES:
        raise InputError(
            f"it has {len(listing.labels):,} classes, and the limit is {MAX_CLASSES:,}. Check that the "
            "labels name classes, not single images."
        )


def check_source_classes(flag: str, labels: Collection[str], hints: Sequence[str] = ()) -> None:
    if len(classes := spellings(labels)) < 2:
        raise InputError(
            f"{flag}: it has {f'only the class {quoted(classes)}' if classes else 'no labels'}, and "
            "needs images of two classes or more. Put them in a folder for each class, or give labels."
            + "".join(f"\n  {printable(hint)}" for hint in hints)
        )


def check_names(flag: str, labels: frozenset[str], known: frozenset[str]) -> None:
    """Refuses names of which nobody can tell whether they are one class or two."""
    keys = set(map(class_key, labels | known))
    for variants in spellings(labels).values():
        if len(letters := [name for name in variants if len(name) == 1]) > 1:
            raise InputError(
                f"{flag}: the labels {quoted(letters)} differ only in case, which does not tell classes "
                "apart. If they are two, rename them, as in A_upper and a_lower; if one, spell it one way."
            )
        copied = re.fullmatch(r"(.+?)(?: ?\(\d+\)|(?: -)? copy(?: \d+)?)", variants[0], re.IGNORECASE)
        if copied and class_key(copied[1]) in keys:
            raise InputError(
                f"{flag}: {variants[0]!r} looks like a second copy of the class {copied[1]!r}. Move its "
                "images there, or give it a name of its own."
            )


def check_trainable(flag: str, source: Domain, names: Sequence[str]) -> None:
    trained = [
        names[label] for label in np.unique(source.labels[source.splits == TRAIN]) if label != NO_LABEL
    ]
    if not trained:
        raise InputError(f"{flag}: its train split has no labels. Label some of its images.")
    if len(trained) < 2:
        raise InputError(
            f"{flag}: its train split has only the class {quoted(trained)}, and a classifier must learn from "
            "two. Move some images of the others there, or give the class folders without splits."
        )


def check_space(folder: Path, images: int, each: int) -> None:
    """`images` counts those that are decoded, and again those that are kept."""
    if (needed := images * each) > (free := free_bytes(folder)):
        raise RunError(
            f"Storing the images may need {size(needed)} for a while, and the disk has {size(free)} free. "
            "Make room, give another --workdir, or lower --image_size or --ingest_max_images."
        )


def domain_warnings(domain: Domain, names: Sequence[str]) -> Iterator[str]:
    yield from domain.warnings
    for variants in spellings(domain.decoded.labels).values():
        if len(variants) > 1:
            yield f"the labels {quoted(variants)} are read as one class."
    if skipped := domain.decoded.skipped:
        yield f"{len(skipped)} files are skipped; ingest/summary.json lists them with the reasons."
    labeled = (domain.labels != NO_LABEL) & ~domain.given
    if labeled.any() and not (domain.splits[labeled] == TEST).any():
        yield "it has too few images or groups for a test split, so it gets no accuracy."
    trained = set(domain.labels[domain.splits == TRAIN].tolist()) - {NO_LABEL}
    untrained = [names[each] for each in domain.classes if each not in trained]
    if labeled.any() and trained and untrained:
        yield f"these classes have no training image: {quoted(untrained)}."
    tested = set(domain.labels[labeled & (domain.splits == TEST)].tolist())
    untested = [names[each] for each in sorted(set(domain.labels[labeled].tolist()) - tested)]
    if tested and untested:
        yield f"these classes have no test image, so no score says anything of them: {quoted(untested)}."


def pair_warnings(domains: Mapping[str, Domain], names: Sequence[str]) -> Iterator[str]:
    source, target = domains["source"], domains["target"]
    if target.classes and set(source.classes).isdisjoint(target.classes):
        yield (
            "The domains have no class name in common, so they count as different tasks. "
            "If the target's names are not classes, use --target_labels=ignore."
        )
    elif target.decoded.labels:
        for name, own, other in (("source", source, target), ("target", target, source)):
            if only := sorted(set(own.classes) - set(other.classes)):
                yield f"These classes are only in the {name}: {quoted([names[each] for each in only])}."

    if source.near_copies:
        yield f"{source.near_copies} held-out source images have near copies in training."
    if unlabeled := np.count_nonzero(source.labels == NO_LABEL):
        yield f"{unlabeled} source images have no label."
    if (shared := np.isin(target.fact("id"), source.fact("id"))).any():
        example = target.decoded.paths[target.rows[shared][0]]
        yield f"{shared.sum()} images are in both domains, such as {example}."

    if per_class := target.per_class:
        counts = collections.Counter(target.usable_labels.tolist())
        if not target.classes:
            yield f"--target_labels={per_class} has no effect: the target has no labels."
        elif short := [names[each] for each in target.classes if counts[each] < per_class]:
            yield f"These target classes have fewer than {per_class} training labels: {quoted(short)}."


def doubts(domains: Mapping[str, Domain]) -> Iterator[str]:
    """The warnings that put the scores in doubt. They look at no class, since the verdict weighs them."""
    source, target = domains["source"], domains["target"]
    thumbnails, sides = (np.concatenate([source.fact(x), target.fact(x)]) for x in ("thumbnail", "side"))
    theirs, own = np.split(near_copies.by_pixels(thumbnails, sides), [len(source.rows)])
    trained = source.splits == TRAIN
    copied = np.isin(target.fact("id"), source.fact("id")[trained]) | (
        (own >= 0) & np.isin(own, theirs[trained])
    )
    if len(rows := target.rows[copied & (target.splits == TEST)]):
        yield (
            f"{len(rows)} target test images are copies of source training images, inflating accuracy. "
            f"One is {PurePath(target.decoded.paths[rows[0]]).name}. Remove them, and run anew."
        )
    if target.near_copies:
        yield f"{target.near_copies} held-out target images have near copies in training, inflating accuracy."
    if target.leaked:
        yield f"{target.leaked} held-out target images were training images before, inflating accuracy."
