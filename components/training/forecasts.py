"""The one predictor of time: each stage's work, counted without building anything, at the measured speed.

The constants are seconds on `Speed`'s reference.
"""

import contextlib
import math

from components.core.errors import InputError
from components.core.files import read_json
from components.core.shared_options import BudgetOptions, PretrainedOptions, UpdateOptions
from components.core.speed import Speed
from components.core.stage import Context, Forecast
from components.data.store import DOMAINS
from components.data.teacher import Teacher, repays_int8
from components.features.views import view_count
from components.training.options import SEARCHED_RIVALS, RetrainOptions, TrainingOptions
from components.training.problem import expected_problem, trial_steps
from components.training.search_options import SearchOptions
from models.backbones import Backbone
from models.spec import STEM_STRIDES, ModelSpec, stem_for

SMALLEST_TEACHER = 84  # px
_MULTIPLY_ADD, _IMAGE = 12e-12, 0.002  # of a frozen backbone; and what any image costs besides
_WITH_INT8 = 0.75  # of a transformer's time, where seven images in ten are for training
_TRACING, _TIMING = 5, 1.2  # of a network
_STEP = 0.085  # 3 cells of 12 channels, on 64 maps of 16 px
_HEAD_STEP, _CELLS_STEP, _TUNED_MULTIPLY_ADD = 0.006, 0.05, 80e-12
_SMALL_BACKBONE, _TUNED_SHARE = 0.2e9, 0.4  # multiply-adds of a typical winner under a budget
_PROBED_IMAGES = 1200  # a candidate's, on average
_FEWEST_STEPS = 150
_FEWEST_SEARCH_STEPS = 30


def teach(context: Context, speed: Speed) -> Forecast:
    data, network = context.data, _teacher(context)
    if not network:
        return Forecast(0)
    if context.parent:
        count = sum(data.summary[domain]["new"] for domain in DOMAINS)
        return Forecast((3 + 7 * bool(count)) * speed.serial + count * _teacher_image(context, speed))
    count, size = sum(len(data.everything(domain)) for domain in DOMAINS), max(data.sizes)
    start, image = 18 * speed.serial, _image(network.multiply_adds(size, 0, network.depth), speed)
    if network.quantizes and context.provenance["options"]["teach_int8"] and repays_int8(data):
        start, image = start + 5 * speed.serial, image * _WITH_INT8
    note = f"{count:,} images of {1000 * image:.0f} ms through {network.name}, if it suits them"
    # A larger image gains the model more than any other use of the time.
    return Forecast(start + count * image, start + count * image * (SMALLEST_TEACHER / size) ** 2, 20, note)


def search(context: Context, speed: Speed) -> Forecast:
    options, data = context.settings[SearchOptions], context.data
    given, on_backbone = context.provenance["options"], _on_backbone(context) and options.stem == "auto"
    probes, least = _probes(context, speed) if on_backbone else (0, 0)
    if on_backbone and given["cell_search"] == "auto":
        return Forecast(probes, least, note="linear probes; a search follows only where cells could pay")
    steps = options.length(len(data.subset("source", "train")) // 2).steps
    side = 8 if on_backbone else _side(options, options.image_size or data.image_size)
    ways = len(options.operation_names) if options.relaxation == "softmax" else 2
    step = _step(options, side) * ways * (options.nodes * (options.nodes + 3) / 10) * speed.training
    step, start = speed.steps.get("search", step), 32 * speed.serial
    images = 2 * min(steps * 4 * options.batch_size, _images(context)) * on_backbone
    image = _image(_SMALL_BACKBONE, speed) if _budgeted(context) else _teacher_image(context, speed) / 4
    share = min(1, _FEWEST_SEARCH_STEPS / steps)
    work = steps * step + images * image
    return Forecast(probes + start + work, least + start + share * work, 0.5, _steps(steps, step))


def tune(context: Context, speed: Speed) -> Forecast:
    given, options, (step, image) = context.provenance["options"], _options(context), _model(context, speed)
    problem, budgeted = expected_problem(options, context.data), _budgeted(context)
    steps = given["tune_steps"] or math.ceil(problem.length.steps / 4)
    usual = least = given["tune_trials"] * steps * step
    rivals = (
        SEARCHED_RIVALS * (not given["genotype"])
        if given["derive_rivals"] is None
        else given["derive_rivals"]
    )
    count = 1 + rivals * given["tune_race"]
    if _on_backbone(context):
        probes = _probes(context, speed)
        cached = 0.1 if not given["genotype"] and given["search_stem"] == "auto" else 1  # the search ran them
        usual, least = usual + cached * probes[0], least + cached * probes[1]
        count = count + 1 if given["cell_search"] == "always" else 3 * budgeted
        usual += count * _PROBED_IMAGES * image / 2
    else:
        count = count * (count > 1) + 2 * budgeted
        least += 10 * budgeted * speed.serial
    trial = (
        1.5 * _TRACING * speed.serial + 0.4 * (given["tune_steps"] or trial_steps(options, problem)) * step
    )
    notes = [f"{count} candidates to train"] * bool(count) + [f"trials of {_steps(steps, step)}"] * bool(
        given["tune_trials"]
    )
    return Forecast(max(usual, least) + count * trial, least, note="; ".join(notes))


def retrain(context: Context, speed: Speed) -> Forecast:
    options, (step, image), spec = _options(context), _model(context, speed), _chosen(context)
    steps = update_steps(context) if context.parent else expected_problem(options, context.data).length.steps
    if not options.steps and (_on_teacher(context) or (spec and not (spec.cells or spec.tuned))):
        return Forecast(2 * _TRACING * speed.serial + _images(context) * image, note="a linear probe")
    views = view_count(spec.prefix.multiply_adds) if spec and spec.prefix else view_count(_SMALL_BACKBONE)
    start = 2 * _TRACING * speed.serial + _images(context) * image
    more = min((views - 1) * _images(context), 2 * steps * options.batch_size) * image
    return Forecast(
        start + more + steps * step, start + min(steps, _FEWEST_STEPS) * step, 1.5, _steps(steps, step)
    )


def evaluate(context: Context, speed: Speed) -> Forecast:
    data, (step, image) = context.data, _model(context, speed)
    held_out = sum(len(data.subset(domain, split)) for domain in DOMAINS for split in ("validation", "test"))
    viewed, passes = min(200, len(data.subset("target", "validation"))), 1 + bool(context.parent)
    if _on_teacher(context):
        return Forecast(7 * passes * speed.serial + 1.5 * viewed * _teacher_image(context, speed))
    images = passes * held_out + 3 * min(500, len(data.subset("target", "train")))
    return Forecast((3 + 2 * passes) * speed.serial + images * (2 * image or step / 150))


def export(context: Context, speed: Speed) -> Forecast:
    given, seconds = context.provenance["options"], (10 if _on_backbone(context) else 6) * speed.serial
    seconds += 150 * _teacher_image(context, speed) * _on_teacher(context) * speed.serial / speed.parallel
    return Forecast(seconds * (1 + given["export_int8"] + given["export_tflite"] / 2))


def report(context: Context, speed: Speed) -> Forecast:
    return Forecast(2 * speed.serial)


def update_steps(context: Context) -> int:
    assert context.parent
    earlier = read_json(context.parent / "retrain/summary.json")
    share = context.settings[UpdateOptions].update_share
    return max(2, math.ceil(share * earlier.get("first_steps", earlier["steps"])))


def _taught(context: Context) -> Teacher | None:
    earlier = context.parent and context.parent / "teach"
    return Teacher.among({"teach": earlier} if earlier and earlier.exists() else context.inputs)


def _teacher(context: Context) -> Backbone | None:
    """The network that teaches or, before `teach` has run, that will."""
    options = PretrainedOptions.from_flags(context.provenance["options"])
    if taught := _taught(context):
        return taught.prefix.backbone
    if context.data.for_pretrained and not (context.parent or "teach" in context.inputs):
        from components.features import hub  # slow to import

        with contextlib.suppress(InputError):
            return hub.fetch("pretrained", options.networks["pretrained"])
    return None


def _teacher_image(context: Context, speed: Speed) -> float:
    """Before `teach` has chosen, a limited run is taken to afford three quarters of the size."""
    taught, network = _taught(context), _teacher(context)
    share = 1 if context.provenance["options"]["max_minutes"] is None else 0.75
    size = taught.prefix.size if taught else round(share * max(context.data.sizes))
    return _image(network.multiply_adds(size, 0, network.depth), speed) if network else 0


def _chosen(context: Context) -> ModelSpec | None:
    if context.parent or "retrain" in context.inputs:
        values = read_json((context.inputs.get("retrain") or context.parent / "retrain") / "summary.json")  # type: ignore[operator]
    elif "tune" in context.inputs:
        values = read_json(context.inputs["tune"] / "choice.json")
    else:
        return None
    return ModelSpec.from_dict(values["model"], taught.backbones if (taught := _taught(context)) else {})


def _on_backbone(context: Context) -> bool:
    spec = _chosen(context)
    return bool(
        spec.backbone
        if spec
        else context.provenance["options"]["retrain_stem"] == "auto" and _teacher(context)
    )


def _on_teacher(context: Context) -> bool:
    """Whether the model is a head on the teacher, as it mostly is where no budget forbids that."""
    if (spec := _chosen(context)) and (taught := _taught(context)):
        return spec.prefix == taught.prefix
    return (
        _on_backbone(context)
        and not _budgeted(context)
        and context.provenance["options"]["cell_search"] == "auto"
    )


def _options(context: Context) -> RetrainOptions:
    options, spec = RetrainOptions.from_flags(context.provenance["options"]), _chosen(context)
    if not spec and _on_backbone(context) and context.provenance["options"]["cell_search"] == "auto":
        return options.after_a_probe()
    return options.suited_to(spec) if spec else options


def _model(context: Context, speed: Speed) -> tuple[float, float]:
    """The seconds of the chosen or the likely model's training step, and of an image in its frozen prefix."""
    options, spec = _options(context), _chosen(context)
    if not _on_backbone(context):
        step, image = _step(options, _side(options, context.data.image_size)), 0.0
    elif _on_teacher(context):
        step, image = _HEAD_STEP, 0
    else:
        cells = bool(spec.cells) if spec else context.provenance["options"]["cell_search"] == "always"
        frozen, tuned = _SMALL_BACKBONE, _TUNED_SHARE * _SMALL_BACKBONE * (not cells)
        if spec and spec.backbone:
            frozen = spec.backbone.multiply_adds(spec.size, 0, spec.trainable_from)
            tuned = spec.backbone.multiply_adds(spec.size, spec.trainable_from, spec.cut)
        step = (_CELLS_STEP if cells else _HEAD_STEP) + 2 * options.batch_size * tuned * _TUNED_MULTIPLY_ADD
        image = _image(frozen, speed)
    return speed.steps.get("retrain", step * speed.training), image


def _probes(context: Context, speed: Speed) -> tuple[float, float]:
    """The usual and the least seconds of the first heat on backbones."""
    taught, options = _taught(context), PretrainedOptions.from_flags(context.provenance["options"])
    count = len(taught.backbones if taught else options.networks | options.small_backbones)
    timing = _TIMING * (1 + 2 * _budgeted(context)) * speed.serial
    each = (
        timing
        + 2 * _TIMING * speed.serial
        + min(_PROBED_IMAGES, _images(context)) * _image(_SMALL_BACKBONE, speed)
    )
    return count * each + 5 * speed.serial, 2 * timing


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
    return _STEP * options.cells / 3 * (0.1 + 0.9 * work)
