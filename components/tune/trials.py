"""Each candidate's trial: a probe for a linear head, and a short training for cells."""

import dataclasses
import time
from collections.abc import MutableMapping, Sequence
from typing import Any

import keras_tuner
import numpy as np

from components.core.chunks import ahead
from components.core.shared_options import SeedOptions
from components.core.stage import Context
from components.features.assets import Assets
from components.selection.judge import Judge, Marks
from components.training import loop, retraining
from components.training.options import Length, PrecisionOptions, RetrainOptions, TuneOptions
from components.training.problem import RetrainProblem, trial_steps
from components.tune import tuner
from models.build import release
from models.spec import ModelSpec

_VIEWS = 2
_STATISTICS_IMAGES = 256


def without_guesses(problem: RetrainProblem) -> RetrainProblem:
    """A trial is too short to learn from its own guesses, so it keeps to labels or a teacher's."""
    problem = dataclasses.replace(problem, spec=dataclasses.replace(problem.spec, auxiliary_width=0))
    if problem.method.needs_teacher:
        return problem
    return dataclasses.replace(
        problem, adaptation="none", target=(problem.target and problem.target.labeled) or None
    )


def marks(
    context: Context,
    assets: Assets,
    judge: Judge,
    specs: Sequence[ModelSpec],
    known: MutableMapping[str, Any],
) -> dict[ModelSpec, Marks]:
    """Of those that the time allows. `known` has the answers of earlier trials, and gains the others."""
    settings, found, longest = context.settings, dict[ModelSpec, np.ndarray](), 0.0
    options = [settings[group] for group in (RetrainOptions, SeedOptions, PrecisionOptions)]
    conditions = f"{[each.name for each in context.inputs.values()]} {options} {settings[TuneOptions].steps}"

    def run(values: keras_tuner.HyperParameters) -> float | None:
        nonlocal longest
        spec, started = specs[at := values["candidate"]], time.monotonic()
        if found and spec.cells and not context.has_time(f"row_{at}", longest):
            return None
        if (key := f"{conditions} {spec.to_dict()}") not in known:
            known[key] = _answers(context, assets, judge, spec).astype(float).round(5).tolist()
            release()
        found[spec], longest = np.array(known[key]), max(longest, time.monotonic() - started)
        return judge.marks(list(found.values()))[-1].score

    (space := keras_tuner.HyperParameters()).Choice("candidate", list(range(len(specs))))
    tuner.search(
        keras_tuner.oracles.GridSearchOracle(keras_tuner.Objective("score", "max"), hyperparameters=space),
        run,
    )
    return dict(zip(found, judge.marks(list(found.values())), strict=True))


def _answers(context: Context, assets: Assets, judge: Judge, spec: ModelSpec) -> np.ndarray:
    """For the judged images. A candidate that diverges gives every class the same chance."""
    given = dataclasses.replace(context.settings[RetrainOptions], drop_path=0.0)
    options = given.suited_to(spec, assets.data)
    steps = context.settings[TuneOptions].steps or trial_steps(options, judge.problem)
    problem = dataclasses.replace(judge.problem, length=Length(steps, steps))
    problem = retraining.thinned(problem) if spec.backbone else problem
    with loop.explained_failures(options):
        task = retraining.trainer_for(context, assets, spec, options, problem, _VIEWS if spec.cells else 1)
        if probe := retraining.start(task, context.inputs.get("search"), judge.images):
            return probe.probabilities(judge.images)
        for inputs in ahead(task.prepare, range(steps)):
            task.step(inputs)
        task.inference.settle(_STATISTICS_IMAGES)
        found = task.inference.probabilities(judge.images)
    return found if np.isfinite(found).all() else np.full_like(found, 1 / found.shape[1])
