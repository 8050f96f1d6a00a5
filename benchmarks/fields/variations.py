"""A finished run's pair reversed, and with half of its classes, from the embeddings that it stored."""

import dataclasses
import functools
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from components.core.files import read_json
from components.core.stage import Context, Settings
from components.data.store import DOMAINS, NO_LABEL, SPLITS, Dataset, Subset
from components.data.teacher import Teacher
from components.features import committee, hub
from components.features.committee import TUNED, TUNED_SIZE
from components.features.views import Views
from components.labeling import labeling
from components.labeling.task import Task
from components.teach import joining, tuning
from components.training.options import RetrainOptions
from components.training.probe import Probe
from components.training.problem import RetrainProblem
from components.training.trainer import Trainer
from export.inference import Classifier
from export.onnx_model import write_onnx
from models import backbones
from models.build import build_prefix
from models.spec import Prefix

HALF = "every second class"
_FEWEST_TO_HALVE = 4  # classes


@dataclasses.dataclass(frozen=True)
class Outcome:
    """Of one problem. The accuracy is on all of its target's images."""

    model: float
    agreement: float | None  # among the teachers


@dataclasses.dataclass(frozen=True)
class _Stored:
    embeddings: Mapping[str, np.ndarray]

    def take(self, batch: Subset, views: Views | None, numbers: np.ndarray) -> np.ndarray:
        return self.embeddings[batch.domain][batch.rows]


class Variations:
    """`truth` names the class of each file of the run's target."""

    def __init__(self, run: Path, truth: Mapping[str, str]) -> None:
        self._run, self._data, self._teacher = (
            run,
            Dataset(run / "ingest").at(TUNED_SIZE),
            Teacher(run / "teach"),
        )
        place = {name: at for at, name in enumerate(self._teacher.summary.classes)}
        labels = [place.get(truth[Path(x).name], NO_LABEL) for x in self._data.paths("target")]
        self._truth = np.array(labels, np.int32)
        self._task = Task.of(self._data, self._teacher)
        self._frozen = [key for key in self._task.weights if key != TUNED]
        self._tuned: dict[str, Trainer] = {}

    def problems(self) -> Iterator[tuple[str, str, np.ndarray]]:
        """Each one's title, the run's domain that is its source, and its target's classes."""
        every = np.arange(self._task.classes)
        halves = (
            {HALF: every[::2], "the other classes": every[1::2]} if len(every) >= _FEWEST_TO_HALVE else {}
        )
        for title, classes in {"": every, **halves}.items():
            yield title, "source", classes
        yield "reversed", "target", every
        if halves:
            yield f"reversed, {HALF}", "target", halves[HALF]

    def task(self, own: str, classes: np.ndarray) -> tuple[Task, Subset, Subset]:
        """With frozen members; and the held-out images of its source, and all of its target."""
        roles = dict(zip(DOMAINS, DOMAINS if own == "source" else DOMAINS[::-1], strict=True))
        source, held_out, _ = (self._subset(roles, "source", split) for split in SPLITS)
        train, *others = (
            x[np.isin(x.labels, classes)] for x in (self._subset(roles, "target", y) for y in SPLITS)
        )
        task = dataclasses.replace(
            self._task,
            source=source,
            target=dataclasses.replace(train, labels=np.full(len(train), NO_LABEL)),
            embeddings={
                key: {x: self._task.embeddings[key][y] for x, y in roles.items()} for key in self._frozen
            },
            weights={key: self._task.weights[key] for key in self._frozen},
        )
        return task, held_out, sum(others, train)

    def outcome(self, own: str, classes: np.ndarray) -> Outcome:
        task, held_out, scored = self.task(own, classes)
        task = joining.joined(task, held_out, functools.partial(self.tuned, own, task)) or task
        return Outcome(float(np.mean(self.answers(task, scored) == scored.labels)), labeling.agreement(task))

    def answers(self, task: Task, scored: Subset) -> np.ndarray:
        """Of a head on the run's backbone or, if that is no teacher, on the weightiest one."""
        key = read_json(self._run / "retrain/summary.json")["model"]["backbone"]
        key = key if key in self._frozen else max(self._frozen, key=task.weights.__getitem__)
        options = RetrainOptions.from_flags(read_json(self._run / "run.json")["options"])
        with tempfile.TemporaryDirectory() as scratch:
            labeling.write(file := Path(scratch, "soft.npy"), task)
            problem = RetrainProblem.make(
                options, self._data, dataclasses.replace(self._teacher, labels=file)
            )
            problem = dataclasses.replace(problem, source=task.source, target=task.target, train=task.target)
            return Probe.fit(problem, _Stored(task.embeddings[key]), options).probabilities(scored).argmax(1)

    def tuned(self, own: str, task: Task) -> dict[str, np.ndarray]:
        network, found = committee.tunable(hub.recorded(self._teacher), self._data), {}
        assert network, "a default run has one"
        with tempfile.TemporaryDirectory() as scratch:
            if own not in self._tuned:
                context = Context(Settings({}), Path(scratch), {"ingest": self._data.folder})
                self._tuned[own] = tuning.fine_tuned(network, context, self._stored(task.source, own))
        for train, domain in zip(
            (task.source, task.target), DOMAINS if own == "source" else DOMAINS[::-1], strict=True
        ):
            with tempfile.TemporaryDirectory() as scratch:
                tuning.write(network, self._tuned[own], self._stored(train, domain), folder := Path(scratch))
                model = build_prefix(Prefix.whole(backbones.load(folder), TUNED_SIZE))
                write_onnx(model, folder / "tuned.onnx")
                found[train.domain] = Classifier(folder / "tuned.onnx", threads=1)(train.images[:])
        return found

    def _stored(self, subset: Subset, domain: str) -> Subset:
        """By the domain in which the run has these images."""
        return dataclasses.replace(subset, domain=domain)

    def _subset(self, roles: Mapping[str, str], role: str, split: str) -> Subset:
        subset = self._data.subset(roles[role], split).relabeled(
            self._data.classes, tuple(self._teacher.summary.classes)
        )
        labels = self._truth[subset.rows] if subset.domain == "target" else subset.labels
        return dataclasses.replace(subset, labels=labels, domain=role).labeled
