"""Passes the images through one member of the committee, and stores their embeddings."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from components.core import console
from components.core.files import link_or_copy, write_rows
from components.core.runtime import thread_count
from components.core.shared_options import RuntimeOptions
from components.core.stage import Context
from components.data import shards
from components.data.store import Dataset, Subset
from components.data.teacher import Member, Teacher, embedded
from components.features import committee
from components.features.cache import Cache
from components.features.features import Features
from models.backbones import Backbone
from models.spec import Prefix

SCRATCH = "scratch"
_BETWEEN_SAVES = 32  # images


def features(context: Context, network: Backbone, member: Member) -> Features:
    threads, cache = thread_count(context.settings[RuntimeOptions]), Cache(context.folder / SCRATCH)
    return Features(Prefix.whole(network, member.size), context.data, cache, threads, member.int8)


def write(context: Context, key: str, member: Member, domain: str, features: Features) -> None:
    """An update links the earlier embeddings, and adds those of the images that are new to the member."""
    data, teacher = context.data, Teacher(context.folder)
    images = data.everything(domain)
    wanted = np.isin(images.rows, committee.seen(data, member)[domain])
    if not context.parent:
        _write(teacher.path(key, domain), images, wanted, features)
        return
    earlier, origins = Teacher(context.parent / "teach"), data.origins(domain)
    stored = earlier.shards(key, domain)
    new = (origins < 0) | (wanted & ~embedded(stored)[origins])
    if member.int8:  # an image that a label file has moved out of training needs its exact embedding
        rounded = np.isin(origins, Dataset(context.parent / "ingest").subset(domain, "train").rows)
        rounded[data.subset(domain, "train").rows] = False
        new |= rounded
    for number in range(count := len(stored.shards)):
        link_or_copy(earlier.path(key, domain, number), teacher.path(key, domain, number))
    index = stored.index[origins]
    if new.any():
        index[new] = shards.whole(int(new.sum())) + np.array([count, 0, 0])
        _write(teacher.path(key, domain, count), images[new], wanted[new], features, stored.shape[1])
    np.save(teacher.path(key, domain, "index"), index.astype(np.int32))


def _write(path: Path, images: Subset, wanted: np.ndarray, features: Features, width: int = 0) -> None:
    def chunks() -> Iterator[np.ndarray]:
        for part in (slice(at, at + _BETWEEN_SAVES) for at in range(0, len(images), _BETWEEN_SAVES)):
            chunk = np.full((len(images[part]), width or features.shape[-1]), np.nan, np.float16)
            if own := images[part][wanted[part]]:
                chunk[wanted[part]] = features.take(own).reshape(len(own), -1)
                bar.update(len(own))
            yield chunk

    title = f"{features.prefix.backbone.name}: the {images.domain}"
    with console.progress(title, int(wanted.sum()), " images") as bar:
        write_rows(path, len(images), chunks())
