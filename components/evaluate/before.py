"""Holds an update against the model that it continues, and its labels against the earlier ones."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from components.core.records import Update
from components.core.stage import Parent
from components.data.store import DOMAINS, NO_LABEL, SPLITS, Dataset
from components.data.teacher import Teacher
from components.evaluate.passes import Passes
from components.quality import promotion
from components.quality.metrics import Predictions, name_of
from components.quality.promotion import Paired
from components.quality.stored import Stored
from export import decision
from export.signature import NONE

_MOST_MATCHED = 500  # labels, of the new ones and of the earlier ones
_MOST_CLASSES = 8  # whose changes are shown


class Comparison:
    def __init__(self, parent: Parent, stored: Stored, teacher: Teacher | None) -> None:
        self._parent, self._stored = parent, stored
        self._old, trained = Passes.of(parent["retrain"], teacher)
        self._classes, self._data = trained.classes, stored.data.at(self._old.size)
        self._domain = stored.data.served_domain(stored.head)
        self._decision = decision.stored_in(parent["evaluate"], self._old.width, len(self._classes))
        self._temperature = Stored.of(parent["evaluate"], self._data).temperature
        self._outputs = {split: self._passed(split) for split in SPLITS[1:]}

    def result(self, shares: Mapping[int, float]) -> Update:
        """`shares` are the required recalls. Hidden labels are only shown."""
        stored, (old, new) = self._stored, self._both(weighted=True)
        on = "held-out" if stored.usable(self._domain, "validation").scored.any() else "test"
        # A required recall is bought with accuracy, so the models are then compared without that trade.
        if shares or np.ptp(self._decision.weights):
            title = f"Accuracy of the likeliest class, on the {on} labels"
            judges = promotion.compared(title, *self._both(weighted=False))
        else:
            judges = promotion.compared(f"Accuracy on the {on} labels", old, new)
        for label in (label for label in shares if label in new.labels):
            title = f"Recall of {new.name(label)!r}, which must be {100 * shares[label]:g}%"
            recall = Paired.of(title, old, new, label)
            judges.insert(0, (recall, recall.after < shares[label] and recall.fell()))

        hidden, shown = stored.scored(self._domain, "test"), []
        if hidden.scored.any() and not judges:
            shown = [Paired.of("Accuracy on the hidden test labels", self._before(hidden, "test"), hidden)]
        now, then = self._labels()
        return Update(
            parent=self._parent.number,
            worse=any(worse for _, worse in judges),
            judged_by=[dataclasses.asdict(each) for each, _ in judges],
            shown=list(map(dataclasses.asdict, shown)),
            classes=list(_changed_classes(old, new)),
            images=len(new.labels),
            changed=float(np.sum(old.predicted != new.predicted) / max(1, len(new.labels))),
            doubted=self._doubted(now, then),
            added={
                "classes": [name for name in stored.head if name not in self._classes],
                "images": sum(stored.data.summary[each].new for each in DOMAINS),
                "labels": int(np.sum((now != then) & (now != NO_LABEL))),
            },
        )

    def _passed(self, split: str) -> tuple[np.ndarray, np.ndarray]:
        """The old model's logits, and which images it gives no class."""
        logits, rejected = [np.zeros((0, len(self._classes)))], [np.zeros(0, bool)]
        for batch in self._old.batches(self._data.subset(self._domain, split)):
            features, found = self._old.outputs(batch)
            logits.append(found)
            rejected.append(self._decision.rejected(batch.take(size=self._old.size), features))
        return np.concatenate(logits), np.concatenate(rejected)

    def _both(self, weighted: bool) -> tuple[Predictions, Predictions]:
        """The old model's decisions and the new one's, on the held-out images."""
        stored = self._stored if weighted else dataclasses.replace(self._stored, weights=np.ones(1))
        new = {split: stored.usable(self._domain, split) for split in self._outputs}
        old = {split: self._before(each, split, weighted) for split, each in new.items()}
        return old["validation"] + old["test"], new["validation"] + new["test"]

    def _before(self, new: Predictions, split: str, weighted: bool = True) -> Predictions:
        logits, rejected = self._outputs[split]
        best = (logits / self._temperature + weighted * np.log(self._decision.weights)).argmax(1)
        places = np.array([new.names.index(x) if x in new.names else len(new.names) for x in self._classes])
        return dataclasses.replace(new, predicted=np.where(rejected, NONE, places[best]))

    def _labels(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row of the target, now and in the version before."""
        then = Dataset(self._parent["ingest"]).labels("target", self._stored.names)
        now = self._data.labels("target", self._stored.names)
        return now, np.append(then, NO_LABEL)[self._data.origins("target")]

    def _doubted(self, now: np.ndarray, then: np.ndarray) -> list[dict[str, str]]:
        """The new labels that contradict earlier ones, if too many do. A new class contradicts nothing."""
        names = self._stored.names
        known = np.isin(now, [at for at, name in enumerate(names) if name in self._classes])
        changed = np.flatnonzero(known & (then != NO_LABEL) & (now != then))
        if promotion.overturned(len(changed), int(np.sum(then != NO_LABEL))):
            found = list(zip(changed, then[changed], strict=True))
        else:
            new, kept = (np.flatnonzero(known & x)[:_MOST_MATCHED] for x in (then == NO_LABEL, now == then))
            if not len(new) or not len(kept):
                return []
            rows = np.concatenate([new, kept])
            features = self._old.features(self._data.everything("target")[rows])
            if (expected := promotion.mixed_up(features, now[rows], then[rows] == NO_LABEL)) is None:
                return []
            found = [(row, x) for row, x in zip(new, expected, strict=True) if now[row] != x]
        paths = self._data.paths("target")
        return [
            {"path": paths[row], "label": name_of(now[row], names), "expected": name_of(x, names)}
            for row, x in found
        ]


def _changed_classes(old: Predictions, new: Predictions) -> Iterator[dict[str, Any]]:
    """The classes whose answers changed most: their shares of the answers, and their recalls."""
    moved = np.concatenate([each.predicted[old.predicted != new.predicted] for each in (old, new)])
    labels, counts = np.unique(moved[(moved >= 0) & (moved < len(new.names))], return_counts=True)
    for label in labels[np.argsort(-counts, kind="stable")[:_MOST_CLASSES]]:
        yield {
            "name": new.name(label),
            "answers": [float(np.mean(each.predicted == label)) for each in (old, new)],
            "recall": dataclasses.asdict(Paired.of("", old, new, label)) if label in new.labels else None,
        }
