"""The one predictor of time: each stage's work, counted without building anything, at the measured speed.

The constants are seconds on `Speed`'s reference.
"""

import dataclasses
import math
from collections.abc import Mapping

from components.core.files import read_json
from components.core.runtime import thread_count
from components.core.shared_options import BudgetOptions, PretrainedOptions, RuntimeOptions, UpdateOptions
from components.core.speed import Speed
from components.core.stage import Context, Forecast
from components.data.store import DOMAINS
from components.data.teacher import FIRST, Member, Teacher
from components.features import committee
from components.features.views import view_count
from components.training.options import SEARCHED_RIVALS, RetrainOptions, TrainingOptions
from components.training.problem import expected_problem, trial_steps
from components.training.search_options import ROTATIONS, SearchOptions
from models.backbones import Backbone
from models.spec import STEM_STRIDES, ModelSpec, stem_for

STRETCH = 8  # how far --max_minutes may lengthen the training of cells
_MULTIPLY_ADD, _IMAGE = 12e-12, 0.002  # of a frozen backbone; and what any image costs besides
_WITH_INT8 = 0.65  # of a transformer's time, where seven images in ten are for training
_BUILDING, _LABELING, _TUNING = 3e-9, 8, 70  # a multiply-add of an image; and in all
_TRACING, _SCORING = 5, 20  # of a network; of a supernet's paths, with its tracing
_STEP = 0.085  # 3 cells of 12 channels, on 64 maps of 16 px
_HEAD_STEP, _CELLS_STEP, _TUNED_MULTIPLY_ADD = 0.006, 0.05, 65e-12
_SUPERNET, _UNDER_CELLS = 0.07e9, 1.5e9  # multiply-adds of a typical sub-network, and of a prefix
_ROWS = 6
_PROBED_IMAGES = 1200  # a candidate's, on average
_FEWEST_STEPS = 150
_FEWEST_SEARCH_STEPS = 30


def teach(context: Context, speed: Speed) -> Forecast:
    data, (networks, members) = context.data, _committee(context)
    if not members:
        return Forecast(0)
    images = {key: member_image(networks[key], member) * speed.parallel for key, member in members.items()}
    start = committee_overhead(networks, members) * speed.serial
    if context.parent:
        count = sum(data.summary[domain]["new"] for domain in DOMAINS)
        members = committee.continued(context.parent)
        passes = sum(min(count, members[key].most or count) * image for key, image in images.items())
        return Forecast((start if count else _LABELING * speed.serial) + passes)
    usual = sum(committee.count(data, members[key]) * image for key, image in images.items())
    usual += (
        _TUNING * speed.training * (len(members) > 1 and context.provenance["options"]["teach_fine_tune"])
    )
    cheapest = min(images, key=images.__getitem__)
    least = (
        committee.count(data)
        * images[cheapest]
        * min(1, committee.SMALLEST_SIZE / members[cheapest].size) ** 2
    )
    needed = committee.indispensable(
        networks, members, bool(context.provenance["options"]["class_descriptions"])
    )
    least += sum(committee.count(data, committee.sampled(data, members[key])) * images[key] for key in needed)
    kept = {key: members[key] for key in (FIRST, cheapest, *needed)}
    least += committee_overhead(networks, kept) * speed.serial
    notes = (
        f"{committee.count(data, members[key]):,} images of {1000 * x:.0f} ms through {networks[key].name}"
        for key, x in images.items()
    )
    # The teachers gain the model more than any other use of the time.
    return Forecast(start + usual, least, 20, "; ".join(notes))


def member_image(network: Backbone, member: Member) -> float:
    return (_IMAGE + committee.work(network, member) * _MULTIPLY_ADD) * (_WITH_INT8 if member.int8 else 1)


def committee_overhead(networks: Mapping[str, Backbone], members: Mapping[str, Member]) -> float:
    """Building the networks, and labeling."""
    each = (2 + _BUILDING * committee.work(networks[key], x) + 5 * x.int8 for key, x in members.items())
    return _LABELING + sum(each)


def affords_tuning(context: Context) -> bool:
    speed = Speed.measure(thread_count(context.settings[RuntimeOptions]))
    return context.allowance.seconds > _TUNING * speed.training + _LABELING * speed.serial


def search(context: Context, speed: Speed) -> Forecast:
    options, data = context.settings[SearchOptions], context.data
    on_backbone = _on_backbone(context) and options.stem == "auto"
    if on_backbone and not _has_cells(context):
        steps = options.as_retraining(data).length(len(data.subset("source", "train"))).steps
        step, start = _tuning_step(options, _SUPERNET, speed), _SCORING * speed.serial
        if not committee.smallest(_committee(context)[0]):
            return Forecast(0)
        return Forecast(start + steps * step, start + _FEWEST_SEARCH_STEPS * step, 0.5, _steps(steps, step))
    steps = options.length(len(data.subset("source", "train")) // 2).steps
    side = 8 if on_backbone else _side(options, options.image_size or data.image_size)
    usual = search_step(options, side, options.task_on(data)) * speed.training
    step, start = speed.steps.get("search", usual), 32 * speed.serial
    images = 2 * min(steps * 4 * options.batch_size, _images(context)) * on_backbone
    work = steps * step + images * _image(_UNDER_CELLS, speed)
    return Forecast(
        start + work, start + min(1, _FEWEST_SEARCH_STEPS / steps) * work, 0.5, _steps(steps, step)
    )


def search_step(options: SearchOptions, side: float, task: str) -> float:
    if task == "rot4":
        options = dataclasses.replace(options, batch_size=ROTATIONS * options.batch_size)
    ways = len(options.operation_names) if options.relaxation == "softmax" else 1
    return _step(options, side) * ways * (options.nodes * (options.nodes + 3) / 10)


def tune(context: Context, speed: Speed) -> Forecast:
    given, options, (step, image) = context.provenance["options"], _options(context), _model(context, speed)
    problem = expected_problem(options, context.data)
    steps = given["tune_steps"] or math.ceil(problem.length.steps / 4)
    least = (
        given["tune_trials"] * steps * step * (not context.parent)
        + (2 + 8 * _budgeted(context)) * speed.serial
    )
    notes = [f"trials of {_steps(steps, step)}"] * bool(given["tune_trials"])
    if not _has_cells(context):
        images = min(_PROBED_IMAGES, _images(context)) * _image(_SUPERNET, speed)
        timing = 60 * _teacher_image(context, speed) * speed.serial / speed.parallel * (not context.parent)
        return Forecast(least + _ROWS * (images + 2 * speed.serial) + timing, note="; ".join(notes))
    rivals = (
        SEARCHED_RIVALS * (not given["genotype"])
        if given["derive_rivals"] is None
        else given["derive_rivals"]
    )
    count = 1 + rivals if rivals and given["tune_race"] and not context.parent else 0
    trial = 1.5 * _TRACING * speed.serial + (given["tune_steps"] or trial_steps(options, problem)) * step
    notes = [f"{count} candidates to train"] * bool(count) + notes
    return Forecast(
        least + count * trial + bool(count) * _PROBED_IMAGES * image, least, note="; ".join(notes)
    )


def retrain(context: Context, speed: Speed) -> Forecast:
    options, (step, image), spec = _options(context), _model(context, speed), _chosen(context)
    cells, start = _has_cells(context), 2 * _TRACING * speed.serial + _images(context) * image
    if spec and not (spec.cells or spec.tuned or options.steps):
        return Forecast(start, note="a linear probe")
    continues = context.parent and cells
    steps = update_steps(context) if continues else expected_problem(options, context.data).length.steps
    views = view_count(spec.prefix.multiply_adds if spec and spec.prefix else _UNDER_CELLS)
    other_views = min((views - 1) * _images(context), 2 * steps * options.batch_size) * image
    more = (STRETCH - 1) * steps * step if cells and not (options.steps or context.parent) else 0
    least = start + min(steps, _FEWEST_STEPS if cells else _FEWEST_SEARCH_STEPS) * step
    return Forecast(start + other_views + steps * step, least, 1.5, _steps(steps, step), more)


def evaluate(context: Context, speed: Speed) -> Forecast:
    data, (step, image) = context.data, _model(context, speed)
    held_out = sum(len(data.subset(domain, split)) for domain in DOMAINS for split in ("validation", "test"))
    passes = 1 + bool(context.parent)
    if _on_teacher(context):
        return Forecast(7 * passes * speed.serial)
    images = passes * held_out + 3 * min(500, len(data.subset("target", "train")))
    return Forecast((3 + 2 * passes) * speed.serial + images * (2 * image or step / 150))


def export(context: Context, speed: Speed) -> Forecast:
    given, seconds = context.provenance["options"], (10 if _on_backbone(context) else 6) * speed.serial
    seconds += 150 * _teacher_image(context, speed) * _on_teacher(context) * speed.serial / speed.parallel
    return Forecast(seconds * (1 + given["export_int8"] + given["export_tflite"] / 2))


def report(context: Context, speed: Speed) -> Forecast:
    return Forecast(3 * speed.serial + 50 * _teacher_image(context, speed) * _on_teacher(context))


def update_steps(context: Context) -> int:
    assert context.parent
    earlier = read_json(context.parent / "retrain/summary.json")
    share = context.settings[UpdateOptions].update_share
    return max(2, math.ceil(share * earlier.get("first_steps", earlier["steps"])))


def _taught(context: Context) -> Teacher | None:
    earlier = context.parent and context.parent / "teach"
    return Teacher.among({"teach": earlier} if earlier and earlier.exists() else context.inputs)


def _committee(context: Context) -> tuple[dict[str, Backbone], dict[str, Member]]:
    """The networks and the frozen members: those that teach or, before `teach` has run, that will."""
    from components.features import hub  # slow to import

    if taught := _taught(context):
        networks = hub.recorded(taught)
        return networks, {key: member for key, member in taught.members.items() if key in networks}
    given = context.provenance["options"]
    options = PretrainedOptions.from_flags(given)
    if not context.data.for_pretrained or context.parent or "teach" in context.inputs:
        return {}, {}
    networks = hub.fetch_all(options.networks)
    teaching = {key: networks[key] for key in options.committee}
    return networks, committee.usual(teaching, context.data, given["teach_int8"])


def _teacher_image(context: Context, speed: Speed) -> float:
    """Through the teacher that the model is a head on, or the costliest that it could be."""
    (networks, members), spec = _committee(context), _chosen(context)
    if spec and spec.prefix:
        return _image(spec.prefix.multiply_adds, speed)
    whole = [
        key for key, x in members.items() if committee.count(context.data, x) == committee.count(context.data)
    ]
    works = [committee.work(networks[key], members[key]) for key in whole]
    if context.provenance["options"]["max_minutes"] is not None and not _taught(context):
        return _image(min(works, default=0), speed)  # the costlier ones get only the time that is left
    return _image(max(works, default=0), speed)


def _chosen(context: Context) -> ModelSpec | None:
    """An update is taken to keep its model, until `tune` has run."""
    files = {"retrain": "summary.json", "tune": "choice.json"}
    paths = [context.inputs[name] / file for name, file in files.items() if name in context.inputs]
    paths += [context.parent / "retrain/summary.json"] if context.parent else []
    return ModelSpec.from_dict(read_json(paths[0])["model"], _committee(context)[0]) if paths else None


def _on_backbone(context: Context) -> bool:
    spec = _chosen(context)
    return bool(
        spec.backbone
        if spec
        else context.provenance["options"]["retrain_stem"] == "auto" and _committee(context)[1]
    )


def _has_cells(context: Context) -> bool:
    if spec := _chosen(context):
        return bool(spec.cells)
    given = context.provenance["options"]
    return bool(not _on_backbone(context) or given["genotype"] or given["cell_search"] == "always")


def _on_teacher(context: Context) -> bool:
    """Whether the model is a head on the teacher or, if no budget forbids that, may become one."""
    if (spec := _chosen(context)) and (taught := _taught(context)):
        return bool(taught.features_of(spec.to_dict()))
    return not (_has_cells(context) or _budgeted(context))


def _options(context: Context) -> RetrainOptions:
    options = RetrainOptions.from_flags(context.provenance["options"])
    if spec := _chosen(context):
        return options.suited_to(spec, context.data)
    return options if _has_cells(context) else options.for_a_head(context.data)


def _model(context: Context, speed: Speed) -> tuple[float, float]:
    """The seconds of the chosen or the likely model's training step, and of an image in its frozen prefix."""
    options, spec, cells = _options(context), _chosen(context), _has_cells(context)
    frozen = (spec.prefix.multiply_adds if spec.prefix else 0) if spec else _UNDER_CELLS * cells
    tuned = spec.backbone_work - frozen if spec else _SUPERNET * (not cells)
    if _on_backbone(context):
        step = _CELLS_STEP * cells * speed.training + _tuning_step(options, tuned, speed)
        image = _image(frozen, speed) if frozen and not _on_teacher(context) else 0
    else:
        step, image = _step(options, _side(options, context.data.image_size)) * speed.training, 0.0
    return speed.steps.get("retrain", step), image


def _tuning_step(options: TrainingOptions, multiply_adds: float, speed: Speed) -> float:
    return (_HEAD_STEP + 2 * options.batch_size * multiply_adds * _TUNED_MULTIPLY_ADD) * speed.training


def _budgeted(context: Context) -> bool:
    given = context.provenance["options"]
    return BudgetOptions.from_flags(given).limited or given["tune_latency_ms"] is not None


def _images(context: Context) -> int:
    return sum(len(context.data.subset(domain, "train")) for domain in DOMAINS)


def _image(multiply_adds: float, speed: Speed) -> float:
    return (_IMAGE + multiply_adds * _MULTIPLY_ADD) * speed.parallel


def _steps(count: int, seconds: float) -> str:
    return f"{count} steps of {1000 * seconds:.0f} ms"


def _side(options: TrainingOptions, size: int) -> float:
    return size / STEM_STRIDES[stem_for(size) if options.stem == "auto" else options.stem]


def _step(options: TrainingOptions, side: float) -> float:
    work = options.batch_size / 32 * (side / 16) ** 2 * (options.channels / 12) ** 1.3
    # Larger maps and batches use the CPU better.
    return _STEP * options.cells / 3 * min(0.1 + 0.9 * work, 0.75 + 0.25 * work)
