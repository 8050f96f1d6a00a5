"""Runs the retraining and writes the final model."""

import dataclasses

from components.core.files import write_json
from components.core.randomness import generator
from components.core.records import Choice, Trained
from components.core.shared_options import UpdateOptions
from components.core.stage import Context
from components.features.assets import Assets
from components.features.feed import FeatureFeed
from components.features.views import MOST_VIEWS
from components.retrain import collapse, continuing, own_labels
from components.training import checkpoint, loop
from components.training.history import History
from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem
from components.training.retraining import start, trainer_for
from components.training.trainer import Trainer
from models.spec import ModelSpec, genotype_of

_CHECKED_IMAGES = 512
_STRETCH = 8  # how far a deadline may lengthen the training of cells


def run(context: Context) -> str:
    with loop.explained_failures(context.settings[RetrainOptions]):
        task = _trainer(context)
        spec, feed, problem = task.network.spec, task.network.feed, task.problem
        if isinstance(feed, FeatureFeed):
            feed.features.evict_others()
        history = loop.train(task, "retrain", context, required=[problem.survey_steps - 1])
        context.go_on_alone()
        task.inference.model().save(context.folder / "model.keras")
        warnings = _warnings(task, history)
    write_json(context.folder / "genotype.json", genotype_of(spec.to_dict()))
    earlier = _continued(context, spec)
    Trained(
        classes=list(problem.classes),
        model=spec.to_dict(),
        title=str(spec),
        on=problem.on,
        adaptation=problem.adaptation,
        steps=history.step,
        first_steps=(earlier.first_steps or earlier.steps) if earlier else None,
        apart=problem.apart,
        warnings=warnings,
        labels=problem.labels,
        seconds=history.seconds,
    ).write(context.folder)
    checkpoint.discard(context.folder)
    return f"{history.step:,} steps on {problem.on}, adaptation {problem.adaptation}"


def _trainer(context: Context) -> Trainer:
    choice = Choice.read(context.inputs["tune"])
    assets = Assets.of(context)
    given = context.settings[RetrainOptions]
    if context.parent and not choice.frontier:  # the model may have changed since that choice
        choice.model = Trained.read(context.parent["retrain"]).model
    spec, views = ModelSpec.from_dict(choice.model, assets.backbones), MOST_VIEWS
    tuned = {flag.removeprefix(given.prefix): value for flag, value in choice.options.items()}
    options = dataclasses.replace(given, **tuned).suited_to(spec, assets.data)
    earlier = None
    if context.parent and (trained := _continued(context, spec)):
        earlier, views = context.parent["retrain"], continuing.VIEWS
        options = continuing.options_for(options, trained, context.settings[UpdateOptions].update_share)
    elif context.deadline and not spec.cells:
        views = 1  # a probe's are all made before its first step
    elif context.deadline and not options.steps:  # more than the time holds, for the loop to thin out
        steps = RetrainProblem.make(options, assets.data, assets.teacher).length.steps
        options = dataclasses.replace(options, steps=_STRETCH * steps)
    problem = RetrainProblem.make(options, assets.data, assets.teacher)
    if earlier and options.adaptation == "auto" and problem.method.surveys and problem.labels["target"]:
        teacher = own_labels.teacher(earlier, assets.data, problem.classes, context.scratch / "labels")
        problem = RetrainProblem.make(options, assets.data, teacher)
    task = trainer_for(context, assets, spec, options, problem, views, distributed=True)
    if earlier:
        task.restart(options, continuing.weights_of(earlier, task))
    else:
        start(task, context.inputs.get("search"))
    return task


def _continued(context: Context, spec: ModelSpec) -> Trained | None:
    """The retraining that an update goes on from. A backbone is quick to train anew."""
    earlier = Trained.read(context.parent["retrain"]) if context.parent else None
    return earlier if earlier and spec.cells and not spec.tuned and earlier.model == spec.to_dict() else None


def _warnings(task: Trainer, history: History) -> list[str]:
    problem = task.problem
    rows = generator(0, "retrain/collapse").permutation(len(problem.train))[:_CHECKED_IMAGES]
    predicted = task.inference.probabilities(problem.train[rows]).argmax(-1)
    found = collapse.warnings(history.curves.lines, predicted, problem.classes, problem.adapts)
    only_statistics = problem.domain == "target" and not (problem.labels["target"] or problem.method.joint)
    if problem.source and only_statistics:
        found += collapse.statistics_warnings(*task.inference.accuracies(problem.source, _CHECKED_IMAGES))
    if task.options.on == "auto" and problem.on == "source" and task.data.subset("target", "train").labeled:
        found.append("The target's labels were not used. To learn from them, add --retrain_on=both.")
    return found
