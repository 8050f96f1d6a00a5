"""Passes a data set through an export, and keeps a few numbers of each image."""

import dataclasses
import io
import zipfile
from collections.abc import Collection, Iterator
from typing import Self

import numpy as np

from components.core import console
from components.core.errors import InputError
from components.core.text import printable, some
from components.data.classes import class_key, folded, spellings
from components.data.readers.listing import Entry, Listing
from components.data.store import NO_CLASS, NO_LABEL
from components.data.tables.label_rounds import NONE_OF_THESE
from components.quality import drift, looks
from components.quality.metrics import Predictions
from export.inference import Classifier, Inspector
from export.signature import STATISTICS
from pipeline.engine.shipped import Files, Shipped


class Examiner(Shipped):
    """An export, with the statistics of its target where it has any."""

    def __init__(self, files: Files, threads: int | None) -> None:
        statistics = files.path.with_name(STATISTICS)
        # The statistics of the features are the float model's.
        inspects = files.statistics is not None and files.path.name == "model.onnx"
        super().__init__(files, threads, Inspector if inspects else Classifier)
        try:
            self.reference = (
                None if files.statistics is None else drift.Reference.load(io.BytesIO(files.statistics))
            )
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{statistics} is damaged ({error}). Restore it, or remove it.") from None
        if self.reference and len(self.reference.answers) != len(self.classes):
            raise InputError(f"{statistics} belongs to another model. Restore this one's, or remove it.")

    def examine(self, image: np.ndarray) -> drift.Traits:
        """Of a batch of one: the answer, its probability, and the traits that `reference` can judge."""
        traits = looks.measure(image) if self.reference else {}
        if self.reference and isinstance(self.classifier, Inspector):
            found, label, features = self.classifier.inspect(image)
            traits |= {"novelty": self.reference.subspace.novelty(features), "confidence": found.max(1)}
            traits = {name: traits[name] for name in self.reference.counts}
        else:
            found, label = self.classifier.decide(image)
        return {"predicted": label, "sure": found.max(1) if label[0] < 0 else found[0, label], **traits}


@dataclasses.dataclass(frozen=True)
class Batch:
    listing: Listing
    places: list[int]  # of its images in the listing
    paths: list[str]
    predictions: Predictions
    traits: drift.Traits
    skipped: list[dict[str, str]]
    warnings: list[str]

    @classmethod
    def of(cls, listing: Listing, examiner: Examiner, split: str | None) -> Self:
        names = {class_key(name): name for name in examiner.classes}
        index = {class_key(NONE_OF_THESE): NO_CLASS}
        foreign = {
            key: own[0] for key, own in spellings(listing.labels).items() if key not in {*names, *index}
        }
        index |= {key: position for position, key in enumerate(names | foreign)}
        groups: dict[str | int, int] = {}
        places, paths, labels, skipped, splits, parts = [], [], [], [], set(), []

        def skip(item: tuple[int, Entry], reason: str) -> None:
            if item[1].expected:
                console.warn(printable(f"skipped {item[1].path}: {reason}"))
                skipped.append({"path": item[1].path, "reason": reason})

        wanted = (item for item in enumerate(listing.entries()) if split in (None, item[1].split))
        with console.progress("evaluate", listing.count, " images") as bar:
            for batch in examiner.batches(examiner.examine, wanted, lambda item: item[1], skip):
                parts.append(drift.joined([found for _, found in batch]))
                for (place, each), _ in batch:
                    places.append(place)
                    paths.append(each.path)
                    label = index[class_key(each.label)] if each.label else NO_LABEL
                    labels.append(
                        (label, groups.setdefault(folded(each.group) if each.group else place, len(groups)))
                    )
                    splits.add(each.split)
                bar.update(places[-1] + 1 - bar.n)
        if not parts:
            raise InputError(f"it holds no readable image{f' in a {split} split' if split else ''}.")
        traits = drift.joined(parts)
        decided = traits.pop("predicted"), traits.pop("sure").astype(float)
        given, related = np.transpose(labels)
        every = tuple((names | foreign).values())
        predictions = Predictions(every, len(names), given, *decided, related, np.arange(len(paths)))
        warnings = [*listing.warnings, *_warnings(predictions, list(foreign.values()), splits)]
        return cls(listing, places, paths, predictions, traits, skipped, warnings)

    def pixels(self, positions: Collection[int], examiner: Examiner) -> dict[int, np.ndarray]:
        """Reads some of the images again."""
        wanted = {self.places[position]: position for position in positions}
        entries = enumerate(self.listing.entries())
        return {wanted[place]: examiner.pixels(each.content)[0] for place, each in entries if place in wanted}


def _warnings(predictions: Predictions, foreign: list[str], splits: set[str | None]) -> Iterator[str]:
    if foreign and predictions.scored.any():
        yield f"The model lacks the classes {some(foreign, repr)}. Their images count as mistakes."
    elif foreign:
        yield f"No label is a class of the model, so there is no accuracy: {some(foreign, repr)}."
    if "train" in splits and len(splits) > 1:
        yield "All splits are scored together. If the model learned from this data, add --split=test."
