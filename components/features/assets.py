"""A run's backbones, with the cache of features that search, selection and retraining share."""

import dataclasses
import functools
from typing import Self

from components.core.runtime import thread_count
from components.core.shared_options import RuntimeOptions
from components.core.sizes import Size, scaled, side_of
from components.core.stage import Context
from components.data.store import Dataset
from components.data.teacher import Teacher
from components.features import committee, hub
from components.features.cache import Cache
from components.features.features import Features
from models.backbones import Backbone
from models.backbones.convolutional import Convolutional
from models.spec import ModelSpec


@dataclasses.dataclass(frozen=True)
class Assets:
    """A run from scratch has no teacher, and no backbones."""

    data: Dataset
    teacher: Teacher | None
    cache: Cache
    threads: int

    @classmethod
    def of(cls, context: Context) -> Self:
        runtime = context.settings[RuntimeOptions]
        owner = " ".join(context.inputs[name].name for name in ("ingest", "teach") if name in context.inputs)
        folder = context.scratch / "features"
        cache = Cache(folder, runtime.map_cache_gb * 1e9, owner)
        return cls(context.data, Teacher.among(context.inputs), cache, thread_count(runtime))

    @functools.cached_property
    def backbones(self) -> dict[str, Backbone]:
        return hub.recorded(self.teacher) if self.teacher else {}

    @functools.cached_property
    def mobile(self) -> Convolutional | None:
        """The backbone of the supernet: the one that was named for it, or the smallest convolutional one."""
        named = self.backbones.get("pretrained_stem")
        return named if isinstance(named, Convolutional) else committee.smallest(self.backbones)

    def sizes(self, backbone: Backbone, side: float | None = None) -> list[Size]:
        """Up to the size at which it teaches, or would. A `side` and a given --image_size are limits too."""
        member = self.teacher and self.teacher.members.get(backbone.key)
        own = member.size if member else committee.size_for(backbone, self.data)
        limits = [own, *[self.data.image_size] * self.data.size_given, *([scaled(own, side)] if side else [])]
        return committee.sizes_of(backbone, min(limits, key=side_of))

    def features(self, spec: ModelSpec) -> Features | None:
        """None for a model that reads images."""
        if not (spec.prefix and self.teacher):
            return None
        member = self.teacher.members.get(spec.prefix.backbone.key)
        int8 = bool(member and member.int8) and spec.prefix.ending == "pooled"
        features = Features(spec.prefix, self.data, self.cache, self.threads, int8)
        features.stored = self.teacher.features_of(spec.to_dict()) or {}
        return features
