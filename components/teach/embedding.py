"""Passes the images through one member of the committee, and stores their embeddings."""

from collections.abc import Iterator

import numpy as np

from components.core import console
from components.core.files import write_rows
from components.core.runtime import thread_count
from components.core.shared_options import RuntimeOptions
from components.core.stage import Context
from components.data.store import Dataset
from components.data.teacher import Member, Teacher, embedded
from components.features import committee
from components.features.cache import Cache
from components.features.features import Features
from models.backbones import Backbone
from models.spec import Prefix

SCRATCH = "scratch"
_BETWEEN_SAVES, _CHUNK = 32, 512  # images


def features(context: Context, network: Backbone, member: Member) -> Features:
    threads, cache = thread_count(context.settings[RuntimeOptions]), Cache(context.folder / SCRATCH)
    return Features(Prefix.whole(network, member.size), context.data, cache, threads, member.int8)


def write(context: Context, key: str, member: Member, domain: str, features: Features) -> None:
    """In an update, only the images that are new to the member pass it."""
    data, everything = context.data, context.data.everything(domain)
    stored, origins = _earlier(context, key, member, domain)
    new = np.isin(everything.rows, committee.seen(data, member)[domain]) & (origins < 0)
    width = features.shape[-1] if stored is None else stored.shape[1]

    def chunks() -> Iterator[np.ndarray]:
        for start in range(0, len(everything), _CHUNK):
            own = origins[start : start + _CHUNK]
            chunk, wanted = (
                np.full((len(own), width), np.nan, np.float16),
                np.flatnonzero(new[start:][:_CHUNK]),
            )
            if stored is not None:
                chunk[own >= 0] = stored[own[own >= 0]]
            for part in (wanted[at : at + _BETWEEN_SAVES] for at in range(0, len(wanted), _BETWEEN_SAVES)):
                chunk[part] = features.take(everything[start + part]).reshape(len(part), -1)
                bar.update(len(part))
            yield chunk

    with console.progress(f"{features.prefix.backbone.name}: the {domain}", int(new.sum()), " images") as bar:
        write_rows(Teacher(context.folder).path(key, domain), len(everything), chunks())


def _earlier(context: Context, key: str, member: Member, domain: str) -> tuple[np.ndarray | None, np.ndarray]:
    """The embeddings of the version before, and each image's row in them, or -1."""
    data = context.data
    if not context.parent:
        return None, np.full(len(data.everything(domain)), -1)
    stored, origins = Teacher(context.parent / "teach").embeddings(key)[domain], data.origins(domain)
    lacking = ~embedded(stored)[origins]
    if member.int8:  # an image that a label file has moved out of training needs its exact embedding
        rounded = np.isin(origins, Dataset(context.parent / "ingest").subset(domain, "train").rows)
        rounded[data.subset(domain, "train").rows] = False
        lacking |= rounded
    return stored, np.where(lacking, -1, origins)
