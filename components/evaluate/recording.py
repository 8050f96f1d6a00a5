"""Writes what `Stored` reads, and sums up the target for the check of drift."""

import dataclasses
import shutil
from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np

from components.core import console
from components.core.files import write_rows
from components.data.store import DOMAINS, NO_LABEL, Dataset, Subset
from components.data.teacher import Teacher
from components.evaluate.passes import Passes
from components.evaluate.scores import SPLITS
from components.quality import calibration, drift, familiarity, looks
from components.quality.stored import EXAMPLES, FOLDER, Stored
from export.decision import Decision, contrast

_SAMPLE = 512  # training images, and held-out ones for drift
_LOOKED_AT, _FEWEST_HELD_OUT = 2000, 20


def record(passes: Passes, stored: Stored, decision: Decision) -> None:
    subsets = {(domain, split): stored.data.subset(domain, split) for domain in DOMAINS for split in SPLITS}
    subsets["target", "train"] = stored.data.subset("target", "train")[:_SAMPLE]
    shutil.rmtree(stored.stage / FOLDER, ignore_errors=True)
    (stored.stage / FOLDER).mkdir()

    def logits(subset: Subset, rejected: list[np.ndarray]) -> Iterator[np.ndarray]:
        for batch in passes.batches(subset):
            features, found = passes.outputs(batch)
            rejected.append(decision.rejected(batch.take(size=passes.size), features))
            yield found
            bar.update(len(batch))

    with console.progress("evaluate", sum(map(len, subsets.values())), "image") as bar:
        for name, subset in subsets.items():
            if subset:
                write_rows(stored.path(*name), len(subset), logits(subset, rejected := list[np.ndarray]()))
                np.save(stored.path(*name, "strange"), np.concatenate(rejected))


@dataclasses.dataclass(frozen=True)
class Sample:
    """Some training images of each domain and some `held_out` ones of the target. None is a test image."""

    passes: Passes
    images: Mapping[str, Subset]
    features: Mapping[str, np.ndarray]

    @classmethod
    def of(cls, passes: Passes, stored: Stored) -> Self:
        images = {
            "source": stored.data.subset("source", "train").evenly(_SAMPLE),
            "target": stored.data.subset("target", "train")[:_SAMPLE],
            "held_out": stored.data.subset("target", "validation")[:_SAMPLE],
        }
        return cls(passes, images, {name: passes.features(subset) for name, subset in images.items()})

    def familiar(self, data: Dataset, teacher: Teacher | None, classes: int) -> Decision:
        """Images that are of no class, by their labels or their like's, do not make others familiar."""
        own = {name: np.ones(len(images), bool) for name, images in self.images.items()}
        for name in ("target", "held_out"):
            rows = self.images[name].rows
            own[name] = ~(data.no_class("target")[rows] | (teacher.of_no_class(rows) if teacher else False))
        images = [self.images[name][own[name]] for name in DOMAINS]
        batches = (batch for each in images for batch in self.passes.batches(each))
        contrasts = np.concatenate([contrast(batch.take(size=self.passes.size)) for batch in batches])
        groups = np.concatenate([2 * data.groups(x.domain)[x.rows] + at for at, x in enumerate(images)])
        *domains, held_out = (self.features[name][own[name]] for name in self.images)
        return familiarity.fitted(domains, groups, held_out, contrasts, classes)

    def save_examples(self, stored: Stored) -> None:
        """For the report, which shows the nearest of them."""
        arrays = {}
        for domain in DOMAINS:
            known = (images := self.images[domain]).labels != NO_LABEL
            arrays[f"{domain}_rows"], arrays[f"{domain}_labels"] = images.rows[known], images.labels[known]
            arrays[f"{domain}_features"] = self.features[domain][known].clip(-6e4, 6e4).astype(np.float16)
        np.savez(stored.stage / FOLDER / EXAMPLES, **arrays)  # type: ignore[arg-type]

    def reference(self, stored: Stored) -> drift.Reference:
        train, validation = (stored.data.subset("target", split) for split in ("train", "validation"))
        subspace = drift.Subspace.of(self.features["target"])
        seen = (train + validation)[:_LOOKED_AT]
        traits = drift.joined(looks.measure(x.take(size=self.passes.size)) for x in self.passes.batches(seen))
        if len(validation) >= _FEWEST_HELD_OUT:  # beside training images, any others would seem novel
            traits["novelty"] = subspace.novelty(self.features["held_out"])
            logits = stored.logits("target", "validation")[:_SAMPLE]
            traits["confidence"] = calibration.confidence(logits, stored.temperature)
        answers = (stored.usable("target", "train") + stored.usable("target", "validation")).predicted
        return drift.Reference.of(
            traits, np.bincount(answers[answers >= 0], minlength=len(stored.head)), subspace
        )
