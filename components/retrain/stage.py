"""Runs the retraining and writes the final model."""

import dataclasses
from typing import Any

import numpy as np

from components.assessment import shares
from components.core import cluster
from components.core.files import read_json, write_json
from components.core.randomness import generator
from components.core.shared_options import RuntimeOptions, TimeOptions
from components.core.stage import Context
from components.data.store import DOMAINS
from components.features.feed import FeatureFeed
from components.features.shelf import Shelf
from components.features.views import MOST_VIEWS
from components.retrain import collapse, continuing, own_labels
from components.training import distribute, forecasts, loop
from components.training.options import PrecisionOptions, RetrainOptions
from components.training.pace import Pace
from components.training.problem import RetrainProblem
from components.training.retraining import start, trainer_for
from components.training.trainer import Trainer
from models.genotype import Genotype
from models.published import PUBLISHED
from models.spec import Cells, ModelSpec, genotype_of

_CHECKED_IMAGES, _COUNTED_IMAGES = 512, 2048
_FEATURES_SHARE = 0.4  # of its time


def run(context: Context) -> str:
    with loop.explained_failures(context.settings[RetrainOptions]):
        task = _trainer(context)
        spec, feed, problem = task.network.spec, task.network.feed, task.problem
        if isinstance(feed, FeatureFeed):
            feed.features.evict_others()
        seconds = context.settings[RuntimeOptions].checkpoint_seconds
        pace = Pace.of(context, required=[problem.survey_steps - 1])
        history = loop.train(task, "retrain", context.folder, context.chief, seconds, pace)
        if not context.chief:
            return ""
        task.inference.model().save(context.folder / "model.keras")
        write_json(context.folder / "genotype.json", genotype_of(spec.to_dict()))
        rows = generator(0, "retrain/collapse").permutation(len(problem.train))[:_CHECKED_IMAGES]
        predicted = task.inference.probabilities(problem.train[rows]).argmax(-1)
        warnings = collapse.warnings(history.curves.lines, predicted, problem.classes, problem.adapts)
        if (
            problem.source
            and problem.domain == "target"
            and not problem.labels["target"]
            and not problem.way.joint
        ):
            warnings += collapse.statistics_warnings(
                *task.inference.accuracies(problem.source, _CHECKED_IMAGES)
            )
        target = context.data.subset("target", "train")[:_COUNTED_IMAGES]
        counted = target and not context.data.classes_differ
        found = (
            shares.estimate(task.inference.probabilities(target).argmax(-1), problem.classes)
            if counted
            else None
        )

    if (
        task.options.on == "auto"
        and problem.on == "source"
        and context.data.subset("target", "train").labeled
    ):
        warnings.append("The target's labels were not used. To learn from them, add --retrain_on=both.")
    summary = {
        "classes": problem.classes,
        "on": problem.on,
        "adaptation": problem.adaptation,
        **({"apart": True} if problem.apart else {}),
        "model": spec.to_dict(),
        "title": str(spec),
        "steps": history.step,
        "seconds": history.seconds,
        "labels": problem.labels,
        "target_shares": found,
        "warnings": warnings,
    }
    if pace and isinstance(feed, FeatureFeed):
        summary["views"] = feed.view_count
    if earlier := _continued(context, spec):
        summary["first_steps"] = earlier.get("first_steps", earlier["steps"])
    write_json(context.folder / "summary.json", summary)
    return f"{history.step:,} steps on {problem.on}, adaptation {problem.adaptation}"


def rehearsal(context: Context) -> Trainer | None:
    """From scratch, with a published cell where none is derived yet. A backbone needs its teacher first."""
    options, derive = context.settings[RetrainOptions], context.inputs.get("derive")
    if context.data.for_pretrained:
        return None
    if "tune" in context.inputs:
        return _trainer(context)
    derived = (derive and read_json(derive / "genotype.json")) or {}
    genotype = Genotype.from_dict(derived) if "normal" in derived else PUBLISHED["adaptnas"]
    spec = ModelSpec(context.data.image_size, cells=Cells(genotype, options.cells, options.channels))
    strategy, dtype = distribute.local_strategy(options.batch_size), context.settings[PrecisionOptions].dtype
    return Trainer(spec, options, context.data, 0, strategy, dtype)


def _trainer(context: Context) -> Trainer:
    choice, shelf, given = (
        read_json(context.inputs["tune"] / "choice.json"),
        Shelf.of(context),
        context.settings[RetrainOptions],
    )
    if context.parent and "frontier" not in choice:  # the model may have changed since that choice
        choice["model"] = read_json(context.parent / "retrain/summary.json")["model"]
    spec, views = ModelSpec.from_dict(choice["model"], shelf.backbones), MOST_VIEWS
    tuned = {flag.removeprefix(given.prefix): value for flag, value in choice["options"].items()}
    options = dataclasses.replace(given, **tuned).suited_to(spec, shelf.data)
    earlier = context.parent / "retrain" if context.parent and _continued(context, spec) else None
    if earlier:
        views = continuing.views_after(earlier)
        options = continuing.options_for(options, forecasts.update_steps(context))
    elif context.settings[TimeOptions].max_minutes is not None:
        views = context.clocked("views.json", lambda: _affordable_views(context, shelf, spec))
        if spec.cells and not options.steps:  # more than the time holds, for `Pace` to thin out
            steps = RetrainProblem.make(options, shelf.data, shelf.teacher).length.steps
            options = dataclasses.replace(options, steps=forecasts.STRETCH * steps)
    problem = RetrainProblem.make(options, shelf.data, shelf.teacher)
    if earlier and options.adaptation == "auto" and problem.way.surveys and problem.labels["target"]:
        folder = (context.cache or context.folder) / "labels" / str(cluster.current().rank)
        teacher = own_labels.teacher(earlier, shelf.data, problem.classes, folder)
        problem = RetrainProblem.make(options, shelf.data, teacher)
    task = trainer_for(context, shelf, spec, options, problem, views, distributed=True)
    if earlier:
        task.start_from(continuing.weights_of(earlier, task))
    else:
        start(task, context.inputs.get("search"))
    return task


def _continued(context: Context, spec: ModelSpec) -> dict[str, Any] | None:
    """The summary of the retraining that an update goes on from. A backbone is quick to train anew."""
    earlier = context.parent and read_json(context.parent / "retrain/summary.json")
    return (
        earlier if earlier and spec.cells and not spec.tuned and earlier["model"] == spec.to_dict() else None
    )


def _affordable_views(context: Context, shelf: Shelf, spec: ModelSpec) -> int:
    features = shelf.features(spec)
    if not features or features.stored:
        return 1
    seconds = sum(len(shelf.data.subset(domain, "train")) for domain in DOMAINS) * features.seconds_an_image()
    return int(np.clip(_FEATURES_SHARE * context.allowance.seconds / seconds, 1, MOST_VIEWS))
