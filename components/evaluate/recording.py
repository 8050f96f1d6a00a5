"""Writes what `Stored` reads, and sums up the target for the check of drift."""

import shutil
from collections.abc import Iterator

import numpy as np

from components.assessment import calibration, drift, looks
from components.assessment.stored import FOLDER, Stored
from components.core import console
from components.core.files import write_rows
from components.data.store import DOMAINS, Subset
from components.evaluate.passes import Passes
from components.evaluate.scores import SPLITS
from components.features.views import Views

_SAMPLE = 512  # training images, and held-out ones for drift
_LOOKED_AT, _FEWEST_HELD_OUT = 2000, 20
_VIEWED_IMAGES, _VIEWS = 200, (3,)


def record(passes: Passes, stored: Stored) -> None:
    subsets = {(domain, split): stored.data.subset(domain, split) for domain in DOMAINS for split in SPLITS}
    subsets["target", "train"] = stored.data.subset("target", "train")[:_SAMPLE]
    shutil.rmtree(stored.stage / FOLDER, ignore_errors=True)
    (stored.stage / FOLDER).mkdir()

    def logits(subset: Subset) -> Iterator[np.ndarray]:
        for batch in passes.batches(subset):
            yield passes.plain(batch)[1]
            bar.update(len(batch))

    with console.progress("evaluate", sum(map(len, subsets.values())), "image") as bar:
        for name, subset in subsets.items():
            if subset:
                write_rows(stored.path(*name), len(subset), logits(subset))


def record_views(passes: Passes, stored: Stored) -> None:
    subset, picks = stored.data.subset("target", stored.held_out)[:_VIEWED_IMAGES], stored.data.picks
    views = Views(0, picks.flip, picks.color_matters)

    def logits(batch: Subset, number: int) -> np.ndarray:
        pairs = zip(batch.take(size=passes.size), batch.rows, strict=True)
        return passes.pixels(np.stack([views.make(x, x, "target", row, number) for x, row in pairs]))[1]

    chunks = (np.stack([logits(batch, number) for number in _VIEWS], 1) for batch in passes.batches(subset))
    write_rows(stored.path("views"), len(subset), chunks)


def reference(passes: Passes, stored: Stored) -> drift.Reference:
    """No test image has a part in it."""
    train, validation = (stored.data.subset("target", split) for split in ("train", "validation"))

    def features(subset: Subset) -> np.ndarray:
        return np.concatenate([passes.plain(batch)[0] for batch in passes.batches(subset)])

    subspace, seen = drift.Subspace.of(features(train[:_SAMPLE])), (train + validation)[:_LOOKED_AT]
    traits = drift.joined(looks.measure(batch.take(size=passes.size)) for batch in passes.batches(seen))
    if len(validation) >= _FEWEST_HELD_OUT:  # beside training images, any others would seem strange
        traits["novelty"] = subspace.novelty(features(validation[:_SAMPLE]))
        logits = stored.logits("target", "validation")[:_SAMPLE]
        traits["confidence"] = calibration.confidence(logits, stored.temperature)
    answers = (stored.usable("target", "train") + stored.usable("target", "validation")).predicted
    return drift.Reference.of(traits, np.bincount(answers, minlength=len(stored.head)), subspace)
