"""Holds an update against the model that it continues, by evidence that the update has had no part in."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from components.assessment import promotion, verdict, witness
from components.assessment.calibration import confidence
from components.assessment.promotion import Answers
from components.assessment.stored import Stored
from components.core.files import read_json, read_progress
from components.core.stage import Context
from components.data.store import NO_LABEL, SPLITS, Dataset, Subset
from components.data.teacher import Teacher, embedded
from components.evaluate import crossing
from components.evaluate.passes import Passes
from components.features.committee import TUNED
from components.features.labeling import Labeling, Task
from export import decision
from export.signature import NONE

_MOST_IMAGES, _MOST_TRAINING = 2000, 500  # of a split
_PLENTY = 200  # with fewer held-out labels, new training labels judge too
_MOST_CLASSES = 8  # whose changes are shown
_DOUBTFUL = 1 / 3  # of the images
_NONE = Answers(*np.zeros((3, 0), int))


class Comparison:
    def __init__(self, context: Context, stored: Stored, teacher: Teacher | None) -> None:
        assert context.parent, "only an update has a model before it"
        self._context, self._parent, self._teacher = context, context.parent, teacher
        # The fit of a decision adds much chance, so the models are compared by their likeliest classes.
        self._decided, self._stored = stored, stored.likeliest
        self._old, self._trained = Passes.of(context.parent / "retrain", teacher)
        self._data, self._domain = stored.data.at(self._old.size), stored.data.served_domain(stored.head)
        self._earlier = Dataset(context.parent / "ingest")

    def result(self, new: Passes, trained: dict[str, Any], shares: Mapping[int, float]) -> dict[str, Any]:
        """For `metrics.json`. `shares` are the required recalls. Hidden labels are only shown."""
        stored, domain, names = self._stored, self._domain, self._stored.names
        validation, test = (self._answers(domain, split) for split in SPLITS[1:])
        labeled, fresh = _known(validation + test), self._new_labels()
        learned = fresh[np.isin(fresh.rows, self._subset("target", "train").rows)]
        if learned and len(labeled) < _PLENTY and trained["model"]["backbone"] and not trained["steps"]:
            crossed = crossing.probabilities(self._context, trained, learned).argmax(1)
            labeled += Answers(learned.labels, self._predicted(learned), crossed)
        on_both = domain == "target" and not stored.data.classes_differ and self._trained["on"] != "target"
        source = _known(self._answers("source", "validation")) if on_both else _NONE
        agreed, doubted = _NONE, []
        if on_both:
            sample = self._subset("target", "validation") + self._subset("target", "train")[:_MOST_TRAINING]
            sample = sample[(sample.labels == NO_LABEL) & (stored.data.origins("target")[sample.rows] >= 0)]
            now = _predicted(new, stored.data.everything("target")[sample.rows[:_MOST_TRAINING]])
            sample = sample[: len(now)]
            agreed = _known(Answers(self._agreed(sample), self._predicted(sample), now))
            kept = agreed[np.isin(np.array(names)[agreed.new], self._trained["classes"])]
            doubted = self._doubted(
                fresh, bool(learned) and self._was_sound and promotion.overturned(kept, names)
            )
        hidden = dataclasses.replace(test, wanted=stored.scored(domain, "test").labels[: len(test)])
        shown = [_known(hidden).paired(f"Accuracy on the {domain}'s test images")] if _known(hidden) else []
        found, both = (
            promotion.decide(labeled, source, _NONE if learned else agreed, names),
            validation + test,
        )
        decided = self._decisions() if shares else _NONE
        for label in (label for label in shares if label in decided.wanted):
            recall, lost = promotion.lost_recall(decided, label, names[label], shares[label])
            found["judged_by"].insert(0, dataclasses.asdict(recall))
            found["worse"] |= lost
        return {
            "parent": int(self._parent.name),
            **found,
            "classes": _changed_classes(both, labeled, names),
            "shown": list(map(dataclasses.asdict, shown)),
            "changed": float(np.sum(both.old != both.new) / max(1, len(both))),
            "doubted": doubted,
            "added": {
                "classes": [name for name in stored.head if name not in self._trained["classes"]],
                "images": sum(stored.data.summary[each]["new"] for each in ("source", "target")),
                "labels": len(fresh),
            },
        }

    @property
    def _was_sound(self) -> bool:
        """Labels that change most answers of a poor model are its cure."""
        found = (read_progress(self._parent / "evaluate" / verdict.FILE) or {}).get("estimate")
        return not found or bool(found["accuracy"] >= verdict.POOR)

    def _subset(self, domain: str, split: str) -> Subset:
        return self._data.subset(domain, split).relabeled(self._data.classes, self._stored.names)

    def _answers(self, domain: str, split: str) -> Answers:
        subset = self._subset(domain, split)[:_MOST_IMAGES]
        return Answers(
            subset.labels,
            self._predicted(subset),
            self._stored.usable(domain, split).predicted[: len(subset)],
        )

    def _predicted(self, images: Subset) -> np.ndarray:
        """By the old model."""
        return self._as_now(_predicted(self._old, images), self._trained["classes"])

    def _as_now(self, answers: np.ndarray, classes: list[str]) -> np.ndarray:
        places = {name: at for at, name in enumerate(self._stored.names)}
        return np.array([places.get(name, NO_LABEL) for name in classes])[answers]

    def _new_labels(self) -> Subset:
        """The target's images whose label the version before did not have."""
        train, validation, test = (self._subset("target", split).labeled for split in SPLITS)
        labeled = train + validation + test
        return labeled[labeled.labels != self._old_labels()[labeled.rows]][:_MOST_IMAGES]

    def _old_labels(self) -> np.ndarray:
        """For each row of the target."""
        labels = np.load(self._earlier.folder / "target/labels.npy")
        old = Subset(labels, labels, labels).relabeled(self._earlier.classes, self._stored.names).labels
        return np.append(old, NO_LABEL)[self._data.origins("target")]

    def _decisions(self) -> Answers:
        """Each model's own, on the held-out labels."""
        temperature = (
            read_json(self._parent / "evaluate/metrics.json").get("calibration", {}).get("temperature", 1)
        )
        own = decision.stored_in(self._parent / "evaluate", self._old.width, len(self._trained["classes"]))
        found = _NONE
        for split in SPLITS[1:]:
            subset, old = self._subset(self._domain, split)[:_MOST_IMAGES], [np.zeros(0, int)]
            for batch in self._old.batches(subset.labeled):
                features, logits = self._old.plain(batch)
                best = self._as_now(
                    (logits / temperature + np.log(own.weights)).argmax(1), self._trained["classes"]
                )
                old.append(np.where(own.strange(batch.take(size=self._old.size), features), NONE, best))
            new = self._decided.usable(self._domain, split).predicted[: len(subset)]
            found += Answers(subset.labeled.labels, np.concatenate(old), new[subset.labels != NO_LABEL])
        return found

    def _agreed(self, images: Subset) -> np.ndarray:
        """The class on which unlike classifiers agree, by the labels of the version before, or `NO_LABEL`."""
        opinions = [each[images.rows] for each in self._teachers] or [self._witness(images)]
        answers = self._predicted(images)
        # Among the doubtful images, which are picked for labels, classifiers also agree by chance.
        sure = self._confidence(images) >= self._least_confidence
        return np.where(sure & np.all(np.equal(opinions, answers), 0), answers, NO_LABEL)

    def _confidence(self, images: Subset) -> np.ndarray:
        if self._teachers:
            return self._committee[images.rows]
        return np.concatenate(
            [np.zeros(0), *(confidence(self._old.plain(x)[1], 1) for x in self._old.batches(images))]
        )

    @functools.cached_property
    def _least_confidence(self) -> float:
        return float(
            np.quantile(self._confidence(self._subset("target", "train")[:_MOST_TRAINING]), _DOUBTFUL)
        )

    @functools.cached_property
    def _task(self) -> Task:
        """The teachers', without the labels that are new."""
        assert self._teacher, "only a run with teachers has one"
        train = self._subset("target", "train")
        return Task.of(self._data, self._teacher, train.rows[train.labels != self._old_labels()[train.rows]])

    @functools.cached_property
    def _committee(self) -> np.ndarray:
        """Its confidence, for each row of the target."""
        with threadpool_limits(1):
            return np.concatenate([each.max(1) for each in Labeling(self._task).everything()])

    @functools.cached_property
    def _teachers(self) -> list[np.ndarray]:
        """Each frozen teacher's own answers, if there are several."""
        if not self._teacher or len(keys := [key for key in self._teacher.members if key != TUNED]) < 2:
            return []
        task, classes = self._task, self._teacher.summary["classes"]
        with threadpool_limits(1):
            own = (np.concatenate(list(Labeling(task.alone(key)).everything())).argmax(1) for key in keys)
            return [
                np.where(embedded(task.embeddings[key]["target"]), self._as_now(x, classes), NO_LABEL)
                for key, x in zip(keys, own, strict=True)
            ]

    def _witness(self, images: Subset) -> np.ndarray:
        earlier = dataclasses.replace(
            self._stored, data=self._earlier.at(self._old.size), head=self._stored.names
        )
        return witness.answers(earlier, images) if images else np.zeros(0, int)

    def _doubted(self, fresh: Subset, overturned: bool) -> list[dict[str, str]]:
        """The new labels that contradict what was agreed, if most do, or if they have `overturned` it.

        A class that the old model lacks contradicts nothing.
        """
        names, paths = self._stored.names, self._data.paths("target")
        fresh = fresh[np.isin(np.array(names)[fresh.labels], self._trained["classes"])]
        expected = self._predicted(fresh) if overturned else self._agreed(fresh)
        known = expected >= 0
        if not (overturned or promotion.contradicts(fresh.labels[known], expected[known])):
            return []
        rows = zip(fresh.rows[known], fresh.labels[known], expected[known], strict=True)
        return [{"path": paths[row], "label": names[x], "expected": names[y]} for row, x, y in rows if x != y]


def _changed_classes(images: Answers, labeled: Answers, names: tuple[str, ...]) -> list[dict[str, Any]]:
    """The classes whose answers changed most: their shares of the answers, and their recalls."""
    moved = images[images.old != images.new]
    counts = np.bincount(np.concatenate([moved.old[moved.old >= 0], moved.new]), minlength=len(names))
    return [
        {
            "name": names[label],
            "answers": [float(np.mean(each == label)) for each in (images.old, images.new)],
            "recall": dataclasses.asdict(labeled.paired("", label)) if label in labeled.wanted else None,
        }
        for label in np.argsort(-counts, kind="stable")[: min(_MOST_CLASSES, np.count_nonzero(counts))]
    ]


def _predicted(passes: Passes, images: Subset) -> np.ndarray:
    return np.concatenate([np.zeros(0, int), *(passes.plain(x)[1].argmax(1) for x in passes.batches(images))])


def _known(answers: Answers) -> Answers:
    return answers[answers.wanted >= 0]
