"""Passes the images through one member of the committee, and stores their embeddings.

A cluster's workers take turns at the chunks. Each keeps its own in a cache, which the chief then reads.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from components.core import cluster, console
from components.core.files import link_or_copy, write_rows
from components.core.records import Member
from components.core.runtime import thread_count
from components.core.shared_options import RuntimeOptions
from components.core.stage import Context
from components.data import shards
from components.data.store import Dataset, Subset
from components.data.teacher import Teacher, embedded
from components.features import committee
from components.features.cache import Cache
from components.features.features import Features
from components.training import distribute
from models.backbones import Backbone
from models.spec import Prefix

SCRATCH = "scratch"
_BETWEEN_SAVES = 64  # images


def features(context: Context, network: Backbone, member: Member) -> Features:
    threads, cache = thread_count(context.settings[RuntimeOptions]), _cache(context, 0)
    return Features(Prefix.whole(network, member.size), context.data, cache, threads, member.int8)


def write(context: Context, key: str, member: Member, domain: str, features: Features) -> None:
    """An update links the earlier embeddings, and adds those of the images that are new to the member."""
    data, teacher = context.data, Teacher(context.folder)
    images = data.everything(domain)
    wanted = np.isin(images.rows, committee.seen(data, member)[domain])
    if not context.parent:
        _write(context, key, teacher.path(key, domain), images, wanted, features)
        return
    earlier, origins = Teacher(context.parent["teach"]), data.origins(domain)
    stored = earlier.shards(key, domain)
    new = (origins < 0) | (wanted & ~embedded(stored)[origins])
    if member.int8:  # an image that a label file has moved out of training needs its exact embedding
        rounded = np.isin(origins, Dataset(context.parent["ingest"]).subset(domain, "train").rows)
        rounded[data.subset(domain, "train").rows] = False
        new |= rounded
    count, index = len(stored.shards), stored.index[origins]
    if new.any():
        index[new] = shards.whole(int(new.sum())) + np.array([count, 0, 0])
        path = teacher.path(key, domain, count)
        _write(context, key, path, images[new], wanted[new], features, stored.shape[1])
    if context.chief:
        for number in range(count):
            link_or_copy(earlier.path(key, domain, number), teacher.path(key, domain, number))
        np.save(teacher.path(key, domain, "index"), index.astype(np.int32))


def _cache(context: Context, rank: int) -> Cache:
    return Cache(context.folder / SCRATCH / str(rank))


def _write(
    context: Context,
    key: str,
    path: Path,
    images: Subset,
    wanted: np.ndarray,
    features: Features,
    width: int = 0,
) -> None:
    """The tuned member's weights are the chief's alone."""
    place = cluster.Cluster() if key == committee.TUNED else cluster.current()
    parts = [slice(at, at + _BETWEEN_SAVES) for at in range(0, len(images), _BETWEEN_SAVES)]

    def chunk(number: int) -> np.ndarray:
        part, features.cache = parts[number], _cache(context, number % place.size)
        found = np.full((len(images[part]), width or features.shape[-1]), np.nan, np.float16)
        if own := images[part][wanted[part]]:
            found[wanted[part]] = features.take(own).reshape(len(own), -1)
        return found

    def chunks(numbers: range) -> Iterator[np.ndarray]:
        title = f"{features.prefix.backbone.name}: the {images.domain}"
        with console.progress(title, sum(int(wanted[parts[x]].sum()) for x in numbers), " images") as bar:
            for number in numbers:
                yield chunk(number)
                bar.update(int(wanted[parts[number]].sum()))

    if place.size > 1:
        for _ in chunks(range(place.rank, len(parts), place.size)):
            pass
        distribute.wait_for_all()
    if context.chief:
        write_rows(path, len(images), chunks(range(len(parts))))
