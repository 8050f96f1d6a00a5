"""A run's backbones, with the cache of features that search, selection and retraining share."""

import dataclasses
import functools
from typing import Self

from components.core import cluster
from components.core.runtime import thread_count
from components.core.shared_options import RuntimeOptions
from components.core.stage import Context
from components.data.store import Dataset
from components.data.teacher import Teacher
from components.features import hub
from components.features.cache import Cache
from components.features.features import Features
from models.backbones import Backbone
from models.spec import ModelSpec


@dataclasses.dataclass(frozen=True)
class Shelf:
    """A run from scratch has no teacher, and no backbones."""

    data: Dataset
    teacher: Teacher | None
    cache: Cache
    threads: int

    @classmethod
    def of(cls, context: Context) -> Self:
        runtime = context.settings[RuntimeOptions]
        made = context.provenance.get("fingerprints", {})
        owner = f"{made.get('ingest')} {made.get('teach')}"
        folder = (context.cache or context.folder) / "features" / str(cluster.current().rank)
        cache = Cache(folder, runtime.map_cache_gb * 1e9, owner)
        return cls(context.data, Teacher.among(context.inputs), cache, thread_count(runtime))

    @functools.cached_property
    def backbones(self) -> dict[str, Backbone]:
        return hub.recorded(self.teacher) if self.teacher else {}

    def features(self, spec: ModelSpec) -> Features | None:
        """None for a model that reads images."""
        if not (spec.prefix and self.teacher):
            return None
        member = self.teacher.members.get(spec.prefix.backbone.key)
        int8 = bool(member and member.int8) and spec.prefix.ending == "pooled"
        features = Features(spec.prefix, self.data, self.cache, self.threads, int8)
        features.stored = self.teacher.features_of(spec.to_dict()) or {}
        return features
