"""Learns from the labels so far, on stored embeddings, and trains no network."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from components.core import console
from components.core.chunks import chunks
from components.core.errors import InputError
from components.core.randomness import generator
from components.core.sizes import size_of
from components.data.store import NO_LABEL, Subset, relabeled
from components.data.tables.label_rounds import NONE_OF_THESE, Row
from components.data.teacher import Teacher
from components.labeling import model
from components.labeling.labeling import MOST_ANCHORS, Labeling, own_anchors
from components.labeling.model import LabelModel, Opinions
from components.labeling.task import Task
from components.quality import advice
from components.quality.metrics import name_of
from export.inference import Inspector
from pipeline.engine.shipped import read_export
from pipeline.label.desk import Desk, Known
from pipeline.label.standing import Standing

_BATCH = 64
_MOST_CHOSEN = 100  # of the picks at one time; later ones gain nothing over random ones
_CANDIDATES = 0.9  # of the images, by the seed
_MOST_SUSPECTS = 10  # of a domain
_LAST, _STILL = 20, 0.02  # labels, and the share of the answers that they must change to be of help


@dataclasses.dataclass(frozen=True)
class Suspect:
    domain: str
    row: int
    label: str
    expected: str


@dataclasses.dataclass(frozen=True)
class Findings:
    outlook: Sequence[str] = ()
    suspects: Sequence[Suspect] = ()
    needed: int = 0  # further test labels

    def lines(self, paths: Mapping[str, Sequence[str]]) -> Iterator[str]:
        """For the terminal. `paths` are by domain."""
        yield from self.outlook
        if self.suspects:
            yield "These labels may be wrong, the likeliest first:"
        for x in self.suspects:
            yield f"  {paths[x.domain][x.row]}: labeled {x.label!r}, but looks like {x.expected!r}"


class Learner:
    def __init__(self, desk: Desk, seed: int, threads: int | None) -> None:
        self._desk, self._seed, self._threads = desk, seed, threads
        self._teacher = Teacher.among(desk.stages)
        self._train = desk.data.subset("target", "train")

    def pick(self, known: Known, count: int) -> list[Row]:
        """Fewer, if the target has no more training images."""
        if not count:
            return []
        with threadpool_limits(1):
            rows, opinions, distances = self._anchors
            soft = self._fitted(known, self._labels(known))(opinions)
            own = known.taken[rows] | (generator(self._seed, "label/train").random(len(rows)) < _CANDIDATES)
            chosen = model.picks(
                opinions[own], soft[own], distances[own], known.taken[rows[own]], min(count, _MOST_CHOSEN)
            )
        names = self._classes(known)
        picks = [
            self._desk.blank(rows[at], "train", names[soft[at].argmax()])
            for at in np.flatnonzero(own)[chosen]
        ]
        others = np.setdiff1d(self._train.rows[~known.taken[self._train.rows]], rows[own][chosen])
        drawn = generator(self._seed, "label/others").permutation(others)[: count - len(picks)]
        return picks + [self._desk.blank(row, "train") for row in drawn]

    def tests(self, known: Known, count: int) -> list[Row]:
        return self._desk.test_picks(known, count, self._seed)

    def findings(self, known: Known) -> Findings:
        standing = self._standing
        found = standing and standing.judged(known)
        outlook = [f"The exported model: {found.verdict}.", *found.reasons] if found else []
        with threadpool_limits(1):
            (rows, opinions, _), labels = self._anchors, self._labels(known)
            fitted = self._fitted(known, labels)
            if self._teacher and known.order and standing and found and found.labels:
                tested = standing.rows[standing.tested(known)]
                soft = np.concatenate(list(self._labeling.soft(fitted, tested)))
                found = standing.judged(known, [self._classes(known)[x] for x in soft[:, :-1].argmax(1)])
                assert found.estimate, "it has labels"
                outlook.append(
                    f"The teachers' answers, as your labels correct them, would be right on "
                    f"{round(found.estimate.accuracy * len(tested)):,} of those {len(tested):,}. An "
                    "update trains the model on them, and gives a new verdict."
                )
            if len(last := [row for row in known.order if row in rows][-_LAST:]) == _LAST:
                before = self._fitted(known, np.where(np.isin(rows, last), NO_LABEL, labels))
                changed = np.mean(before(opinions).argmax(1) != fitted(opinions).argmax(1))
                helps = (
                    "more labels have stopped helping" if changed < _STILL else "more labels may still help"
                )
                outlook.append(f"The last {_LAST} labels changed {changed:.0%} of the suggestions: {helps}.")
            # No test label: mending only those that the model contradicts would flatter its score.
            own = _suspects(Subset(rows, rows, labels, "target").labeled, fitted, self._classes(known))
        spare = int(np.count_nonzero(~known.taken[self._desk.data.untested()]))
        return Findings(outlook, own + self._in_source, min(advice.tests_for(found), spare) if found else 0)

    def _classes(self, known: Known) -> tuple[str, ...]:
        """Those of the opinions, those that only labels give, and none of these."""
        own = self._teacher.summary.classes if self._teacher else self._desk.trained
        return (*dict.fromkeys([*own, *known.classes]), NONE_OF_THESE)

    def _labels(self, known: Known) -> np.ndarray:
        rows = self._anchors[0]
        labels = np.where(known.tested[rows], NO_LABEL, known.labels[rows])
        return relabeled(labels, known.classes, self._classes(known))

    def _fitted(self, known: Known, labels: np.ndarray) -> LabelModel:
        return LabelModel.fit(self._anchors[1].widened(len(self._classes(known)) - 1), labels)

    @functools.cached_property
    def _standing(self) -> Standing | None:
        return Standing.of(self._desk)

    @functools.cached_property
    def _labeling(self) -> Labeling:
        assert self._teacher, "only a run with teachers has one"
        return Labeling(Task.of(self._desk.data, self._teacher))

    @functools.cached_property
    def _anchors(self) -> tuple[np.ndarray, Opinions, np.ndarray]:
        """Their rows, opinions and distances. Without teachers, the model's features and answers stand in."""
        if self._teacher:
            return self._labeling.anchors.rows, self._labeling.opinions, self._labeling.distances
        probabilities, _, features = self._inspected(images := own_anchors(self._desk.data))
        center = features.mean(0)
        return (
            images.rows,
            Opinions.of_model(center, probabilities, features),
            np.linalg.norm(features - center, axis=1),
        )

    @functools.cached_property
    def _in_source(self) -> list[Suspect]:
        """The source stands in as its own target. Its members are too stiff to learn a single wrong label."""
        if not self._teacher or not (task := Task.of(self._desk.data, self._teacher)).source:
            return []
        embeddings = {key: dict.fromkeys(each, each["source"]) for key, each in task.embeddings.items()}
        target = dataclasses.replace(task.source[: MOST_ANCHORS // 2], domain="target")
        with threadpool_limits(1):
            own = Labeling(
                dataclasses.replace(task, target=target, embeddings=embeddings, outsider=None), closer=1
            )
            fitted = LabelModel.fit(own.opinions, own.anchors.labels)
        names = (*self._teacher.summary.classes, NONE_OF_THESE)
        return _suspects(dataclasses.replace(own.anchors, domain="source"), fitted, names)

    def _inspected(self, images: Subset) -> list[np.ndarray]:
        folder, data = self._desk.folder.path, self._desk.data
        files = read_export(str(self._desk.stages["export"]))
        network = Inspector(files.path, self._threads, files.model)
        if (size := size_of(network.image_shape[:2])) not in data.sizes:
            raise InputError(
                f"The export in {folder} is of other images than the run holds. Finish the run first."
            )
        sized, parts = data.at(size).everything("target")[images.rows], []
        with console.progress("looking at the target", len(sized), " images") as bar:
            for batch in chunks(sized, _BATCH):
                parts.append(network.inspect(batch.take(size=size)))
                bar.update(len(batch))
        return list(map(np.concatenate, zip(*parts, strict=True)))


def _suspects(labeled: Subset, fitted: LabelModel, names: Sequence[str]) -> list[Suspect]:
    """`names` end with none of these."""
    return [
        Suspect(
            labeled.domain,
            int(labeled.rows[at]),
            name_of(labeled.labels[at], names),
            names[fitted.crossed[at].argmax()],
        )
        for at in model.suspects(fitted.crossed, labeled.labels)[:_MOST_SUSPECTS]
    ]
