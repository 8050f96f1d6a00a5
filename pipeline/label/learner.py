"""Learns from the labels so far, on stored embeddings, and trains no network."""

import dataclasses
import functools

import numpy as np
from threadpoolctl import threadpool_limits

from components.assessment import outlook
from components.assessment.picks import condensed, doubtful_and_varied
from components.assessment.powered import Range
from components.core import console
from components.core.errors import InputError
from components.core.files import read_json
from components.core.randomness import generator
from components.data.label_rounds import Row
from components.data.store import DOMAINS, NO_LABEL, Subset
from components.data.teacher import Teacher
from components.features import suspects
from components.features.labeling import MOST_ANCHORS, Labeling, Task
from export.inference import Inspector
from pipeline.engine.shipped import Shipped, read_export
from pipeline.label.desk import Desk, Known

ROUND = 10  # picks
_BATCH = 64
_MOST_SUSPECTS, _MOST_SCORED = 24, 2000  # of a domain; held-out images


@dataclasses.dataclass(frozen=True)
class Suspect:
    domain: str
    row: int
    label: str
    expected: str


@dataclasses.dataclass(frozen=True)
class Findings:
    outlook: str = ""
    suspects: tuple[Suspect, ...] = ()


class Learner:
    def __init__(self, desk: Desk, seed: int, threads: int | None) -> None:
        self._desk, self._seed, self._threads = desk, seed, threads
        taught = desk.folder.in_place("teach")
        self._teacher = Teacher.among({"teach": desk.folder.path / "teach"}) if taught else None
        self._train, self._validation, test = (
            desk.data.subset("target", x) for x in ("train", "validation", "test")
        )
        self._held_out = (test + self._validation)[:_MOST_SCORED]
        self._fitted: dict[tuple[str, ...], tuple[Labeling, np.ndarray]] = {}

    def pick(self, known: Known, count: int) -> list[Row]:
        """Fewer, if the target has no more training images."""
        if not count:
            return []
        with threadpool_limits(1):
            labeling, places = self.labeling(known), self._prepared(known)[1]
            free, rows = np.flatnonzero(~known.taken[labeling.anchors.rows]), labeling.anchors.rows
            chosen = free[
                doubtful_and_varied(places[free], labeling.z[free], min(count, len(free)), self._seed)
            ]
        picks = [self._desk.blank(rows[at], "train", known.classes[labeling.z[at].argmax()]) for at in chosen]
        others = np.setdiff1d(self._train.rows[~known.taken[self._train.rows]], rows)
        drawn = generator(self._seed, "label/others").permutation(others)[: count - len(picks)]
        return picks + [self._desk.blank(row, "train") for row in drawn]

    def findings(self, known: Known) -> Findings:
        with threadpool_limits(1):
            labeling = self.labeling(known)
            rows, crossed = labeling.anchors.rows, labeling.cross_validated()
            last = [row for row in known.order if row in rows][-outlook.LAST :]
            before = labeling.given(np.where(np.isin(rows, last), NO_LABEL, labeling.anchors.labels))
            changed = float(np.mean(before.z.argmax(1) != labeling.z.argmax(1)))
            said = outlook.said(self.accuracy(known, crossed), len(last), changed) if known.order else ""
            # No test label: mending only those that the model contradicts would flatter its score.
            others = self._outside(known, labeling, self._train + self._validation)
            own = suspects.among(
                labeling.anchors.labeled + others, np.concatenate([crossed, labeling.of(others.rows)])
            )
        return Findings(said, (*self._named("target", own, known.classes), *self._in_source))

    def accuracy(self, known: Known, crossed: np.ndarray | None = None) -> Range:
        """`crossed` are the labeled anchors' probabilities in cross-validation, if they are at hand."""
        labeling = self.labeling(known)
        scored = self._outside(known, labeling, self._held_out + self._train)
        crossed = labeling.cross_validated() if crossed is None else crossed
        return outlook.accuracy(
            np.concatenate([labeling.z[labeling.anchors.labels == NO_LABEL], crossed]),
            np.concatenate([crossed, labeling.of(scored.rows)]),
            np.concatenate([labeling.anchors.labeled.labels, scored.labels]),
        )

    def labeling(self, known: Known) -> Labeling:
        first, _ = self._prepared(known)
        return first.given(known.labels[first.anchors.rows])

    @functools.cached_property
    def _in_source(self) -> list[Suspect]:
        if not self._teacher:
            return []
        with threadpool_limits(1):
            found = suspects.in_source(Task.of(self._desk.data, self._teacher))
        return self._named("source", found, tuple(self._teacher.summary["classes"]))

    def _named(self, domain: str, found: list[tuple[int, int, int]], names: tuple[str, ...]) -> list[Suspect]:
        return [Suspect(domain, row, names[own], names[other]) for row, own, other in found[:_MOST_SUSPECTS]]

    def _outside(self, known: Known, labeling: Labeling, images: Subset) -> Subset:
        """The labeled ones that the labeling has not learned from."""
        own = self._labeled(images[~np.isin(images.rows, labeling.anchors.rows)], known).labeled
        return (own if self._teacher else own[np.isin(own.rows, self._held_out.rows)])[:_MOST_SCORED]

    def _labeled(self, subset: Subset, known: Known) -> Subset:
        return dataclasses.replace(subset, labels=known.labels[subset.rows])

    def _prepared(self, known: Known) -> tuple[Labeling, np.ndarray]:
        """What no label changes: a first labeling, and its anchors' embeddings in a few dimensions."""
        if known.classes not in self._fitted:
            task, classes = self._task
            task = dataclasses.replace(
                task.relabeled(classes, known.classes), target=self._labeled(self._train, known)
            )
            first = Labeling(task)
            self._fitted = {known.classes: (first, condensed(first.joined))}
        return self._fitted[known.classes]

    @functools.cached_property
    def _task(self) -> tuple[Task, tuple[str, ...]]:
        """The teacher's or, in a run without one, a source made of the model's own features and answers."""
        if self._teacher:
            return Task.of(self._desk.data, self._teacher), tuple(self._teacher.summary["classes"])
        train = self._train[:MOST_ANCHORS]
        probabilities, _, features = self._inspected(seen := train + self._held_out)
        embeddings = np.full((len(self._desk.paths), features.shape[1]), np.nan, np.float32)
        embeddings[seen.rows] = features
        source = Subset(train.images, train.rows, probabilities[: len(train)].argmax(1), "source")
        classes = tuple(read_json(self._desk.folder.path / "export/model.json")["classes"])
        return Task(
            source, train, len(classes), {"own": dict.fromkeys(DOMAINS, embeddings)}, {"own": 1}
        ), classes

    def _inspected(self, images: Subset) -> list[np.ndarray]:
        folder, data = self._desk.folder.path, self._desk.data
        model = Shipped(read_export(str(folder)), self._threads, Inspector).classifier
        assert isinstance(model, Inspector)
        if (size := model.image_shape[0]) not in data.sizes:
            raise InputError(
                f"The export in {folder} is of other images than the run holds. Finish the run first."
            )
        sized, parts = data.at(size).everything("target")[images.rows], []
        with console.progress("looking at the target", len(sized), " images") as bar:
            for start in range(0, len(sized), _BATCH):
                parts.append(model.inspect(sized.take(slice(start, start + _BATCH), size)))
                bar.update(len(parts[-1][0]))
        return list(map(np.concatenate, zip(*parts, strict=True)))
