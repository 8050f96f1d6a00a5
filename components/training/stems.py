"""The frozen stems of a run, with the cache of maps that search, tuning and retraining share."""

import dataclasses
from typing import Self

from components.core import cluster
from components.core.runtime import thread_count
from components.core.shared_options import RuntimeOptions
from components.core.stage import Context
from components.data.maps import Cache, Maps
from components.data.store import Dataset
from components.data.teacher import Teacher
from models.pretrained.network import Stem


@dataclasses.dataclass(frozen=True)
class Stems:
    teacher: Teacher
    data: Dataset
    cache: Cache
    threads: int
    rehearsal: bool = False

    @classmethod
    def of(cls, context: Context, rehearsal: bool = False) -> Self | None:
        """None where the run trains from scratch."""
        teacher, runtime = Teacher.among(context.inputs), context.settings[RuntimeOptions]
        if teacher is None:
            return None
        # teach's fingerprint covers both the images and the weights.
        owner = context.provenance["fingerprints"]["teach"]
        folder = (context.cache or context.folder) / "maps" / str(cluster.current().rank)
        cache = Cache(folder, runtime.map_cache_gb * 1e9, owner)
        return cls(teacher, context.data, cache, thread_count(runtime), rehearsal)

    def for_search(self, most_pixels: int | None = None) -> Stem:
        """The cheaper network without its last quarter, whose place the cells take."""
        *_, network = self.teacher.networks.values()
        sizes = self.data.input_sizes
        size = max((each for each in sizes if each <= (most_pixels or 128)), default=sizes[0])
        return Stem(network, network.cuts[1 % len(network.cuts)], size)

    def maps(self, stem: Stem) -> Maps:
        int8 = self.teacher.int8 and stem.pooled and stem.network == self.teacher.stem.network
        maps = Maps(stem, self.data, self.cache, self.threads, int8)
        maps.rehearsal = self.rehearsal
        if stem == self.teacher.stem and self.teacher.finished:
            maps.stored = self.teacher.embeddings()
        return maps
