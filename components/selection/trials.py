"""Runs candidates, a share of a trial at a time, and gives their answers for the judged images."""

import dataclasses
import io
import math

import numpy as np

from components.core.shared_options import SeedOptions
from components.core.stage import Context
from components.data.store import Subset
from components.features.features import Features
from components.features.shelf import Shelf
from components.selection.judge import Fold, Judge
from components.training import loop
from components.training.options import Length, PrecisionOptions, RetrainOptions
from components.training.probe import Probe
from components.training.problem import RetrainProblem, trial_steps
from components.training.retraining import start, trainer_for
from components.training.trainer import Trainer
from models.spec import ModelSpec

VIEWS = 2
_MOST_IMAGES = {"source": 400, "target": 800}  # that pass a backbone for a trial
_FEWEST_A_CLASS = 5
_STATISTICS_IMAGES = 256


def without_guesses(problem: RetrainProblem) -> RetrainProblem:
    """A trial is too short to learn from its own guesses, so it keeps to labels or a teacher's."""
    problem = dataclasses.replace(problem, spec=dataclasses.replace(problem.spec, auxiliary_width=0))
    if problem.way.needs_teacher:
        return problem
    return dataclasses.replace(
        problem, adaptation="none", target=(problem.target and problem.target.labeled) or None
    )


class Trials:
    """A probe's share is one of the images, and any other candidate's one of the steps."""

    def __init__(
        self, context: Context, shelf: Shelf, options: RetrainOptions, judge: Judge, steps: int | None
    ) -> None:
        self._context, self._shelf, self._judge, self._steps = context, shelf, judge, steps
        self._options = dataclasses.replace(options, drop_path=0.0)
        self._features: dict[ModelSpec, Features | None] = {}
        self._running: dict[ModelSpec, tuple[Trainer, int]] = {}

    def answers(self, spec: ModelSpec, share: float) -> np.ndarray:
        """They are cached, for a resume and for the stage that comes next."""
        settings, first, is_probe = (
            self._context.settings,
            self._judge.folds[0],
            not (spec.cells or spec.tuned),
        )
        training = self._options, self._steps, settings[SeedOptions], settings[PrecisionOptions]
        key = spec.to_dict(), share, len(self._judge.folds), first.problem.on, first.problem.adaptation

        probing = self._options.probe_decay, self._options.balance, self._options.adaptation_strength

        def compute() -> bytes:
            run = self._probed if is_probe else self._trained
            np.save(
                file := io.BytesIO(), np.concatenate([run(spec, share, fold) for fold in self._judge.folds])
            )
            return file.getvalue()

        return np.load(
            io.BytesIO(
                self._shelf.cache.remembered(
                    "trials", repr((key, probing if is_probe else training)), compute
                )
            )
        )

    def _probed(self, spec: ModelSpec, share: float, fold: Fold) -> np.ndarray:
        features = self._features.setdefault(spec, self._shelf.features(spec))
        assert features, "a model without cells has a backbone"
        return Probe.fit(_thinned(fold.problem, share), features, self._options).probabilities(fold.images)

    def _trained(self, spec: ModelSpec, share: float, fold: Fold) -> np.ndarray:
        """A candidate that diverges gives every class the same chance."""
        assert len(self._judge.folds) == 1, "only probes are cheap enough to take turns"
        options = self._options.suited_to(spec)
        if spec not in self._running:
            steps = self._steps or trial_steps(options, fold.problem)
            problem = dataclasses.replace(fold.problem, length=Length(steps, steps))
            problem = _thinned(problem, 1) if spec.backbone else problem
            self._running[spec] = trainer_for(self._context, self._shelf, spec, options, problem, VIEWS), 0
            start(self._running[spec][0], self._shelf)
        task, done = self._running.pop(spec)
        end = math.ceil(share * task.length.steps)
        with loop.explained_failures(options):
            for inputs in loop.prefetched(task, range(done, end)):
                task.step(inputs)
            task.inference.settle(_STATISTICS_IMAGES)
            found = task.inference.probabilities(fold.images)
        if share < 1:
            self._running[spec] = task, end
        return found if np.isfinite(found).all() else np.full_like(found, 1 / found.shape[1])


def _thinned(problem: RetrainProblem, share: float) -> RetrainProblem:
    def part(subset: Subset) -> Subset:
        most = (
            _MOST_IMAGES[subset.domain] if problem.source and problem.target else sum(_MOST_IMAGES.values())
        )
        return subset.evenly(max(int(share * most), _FEWEST_A_CLASS * len(problem.classes)))

    source, target = (each and part(each) for each in (problem.source, problem.target))
    return dataclasses.replace(problem, source=source, target=target, train=part(problem.train))
