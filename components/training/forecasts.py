"""What each stage will take, without building anything. The constants are seconds on `Speed`'s reference."""

import math

from components.core.files import read_json
from components.core.shared_options import BudgetOptions, UpdateOptions
from components.core.speed import Speed
from components.core.stage import Context, Forecast
from components.data.store import DOMAINS
from components.data.teacher import Teacher, repays_int8
from components.training.options import RetrainOptions, TrainingOptions
from components.training.problem import expected_problem
from components.training.rivals import SEARCHED_RIVALS
from components.training.search_options import SearchOptions
from models.spec import STEM_STRIDES, stem_for

SMALLEST_TEACHER = 84  # px
_TEACHER_IMAGE, _RESNET_IMAGE = 0.075, 0.02  # DINOv2-small and ResNet-18, at 224 px
_WITH_INT8 = 0.75  # of a transformer's time, where seven images in ten are for training
_TRACING = 5
_STEP = 0.085  # 3 cells of 12 channels, on 64 maps of 16 px
_HEAD_STEP, _STEM_STEP = 0.006, 0.05
_FEWEST_STEPS = 150


def teach(context: Context, speed: Speed) -> Forecast:
    data = context.data
    if context.parent:
        count = sum(data.summary[domain]["new"] for domain in DOMAINS)
        return Forecast((3 + 7 * bool(count)) * speed.serial + count * _image(context) * speed.parallel)
    passes = sum(len(data.everything(domain)) for domain in DOMAINS) * _whole_image(context) * speed.parallel
    start, transformer = 18 * speed.serial, _whole_image(context) == _TEACHER_IMAGE
    if transformer and context.provenance["options"]["teach_int8"] and repays_int8(data):
        start, passes = start + 5 * speed.serial, passes * _WITH_INT8
    # A larger image gains the model more than any other use of the time.
    return Forecast(start + passes, start + passes * (SMALLEST_TEACHER / 224) ** 2, claim=20)


def search(context: Context, speed: Speed) -> Forecast:
    options, data = context.settings[SearchOptions], context.data
    steps = options.length(len(data.subset("source", "train")) // 2).steps
    side = 8 if _taught(context) else _side(options, options.image_size or data.image_size)
    ways = len(options.operation_names) if options.relaxation == "softmax" else 2
    step = _step(options, side) * ways * (options.nodes * (options.nodes + 3) / 10)
    maps = 2 * min(steps * 4 * options.batch_size, _images(context)) * 0.012 * _taught(context)
    return Forecast(32 * speed.serial + steps * step * speed.training + maps * speed.parallel, 0, claim=0.5)


def tune(context: Context, speed: Speed) -> Forecast:
    given, options = context.provenance["options"], context.settings[RetrainOptions]
    steps = expected_problem(options, context.data).length.steps
    trials = given["tune_trials"] * (given["tune_steps"] or steps / 4) * _final_step(context) * speed.training
    budgeted = context.settings[BudgetOptions].limited
    if _taught(context) and options.stem == "auto":
        race = (70 + 40 * budgeted) * speed.serial + 1600 * _whole_image(context) * min(
            1, _images(context) / 1500
        ) * speed.parallel
        return Forecast(trials + race, trials + 70 * budgeted * speed.serial)
    rivals = (
        SEARCHED_RIVALS * (not given["genotype"])
        if given["derive_rivals"] is None
        else given["derive_rivals"]
    )
    count = (1 + rivals) * bool(rivals) + 2 * budgeted if given["tune_race"] else 0
    each = (
        _TRACING * speed.serial
        + 0.3 * (given["tune_steps"] or min(400, steps / 4)) * _final_step(context) * speed.training
    )
    sizing = trials + 10 * budgeted * speed.serial
    return Forecast(sizing + count * each, sizing)


def retrain(context: Context, speed: Speed) -> Forecast:
    steps: float = expected_problem(context.settings[RetrainOptions], context.data).length.steps
    if context.parent:
        steps = update_steps(context)
    step, start = _final_step(context) * speed.training, 2 * _TRACING * speed.serial
    return Forecast(start + steps * step, start + _FEWEST_STEPS * step, claim=1.5)


def evaluate(context: Context, speed: Speed) -> Forecast:
    data, choice = context.data, _choice(context)
    held_out = sum(len(data.subset(domain, split)) for domain in DOMAINS for split in ("validation", "test"))
    viewed, passes = min(200, len(data.subset("target", "validation"))), 1 + bool(context.parent)
    if _on_teacher(context):
        return Forecast(7 * passes * speed.serial + 1.5 * viewed * _image(context) * speed.parallel)
    image = 0.01 if "stem" in choice else _final_step(context) / 150
    return Forecast((3 + 2 * passes) * speed.serial + (passes * held_out + 1500) * image * speed.training)


def export(context: Context, speed: Speed) -> Forecast:
    seconds = 10 + 150 * _image(context) if _on_teacher(context) else 6
    given = context.provenance["options"]
    return Forecast(seconds * (1 + given["export_int8"] + given["export_tflite"] / 2) * speed.serial)


def report(context: Context, speed: Speed) -> Forecast:
    return Forecast(2 * speed.serial)


def update_steps(context: Context) -> int:
    assert context.parent
    earlier = read_json(context.parent / "retrain/summary.json")
    share = context.settings[UpdateOptions].update_share
    return max(2, math.ceil(share * earlier.get("first_steps", earlier["steps"])))


def _teacher(context: Context) -> Teacher | None:
    earlier = context.parent and context.parent / "teach"
    return Teacher.among({"teach": earlier} if earlier and earlier.exists() else context.inputs)


def _taught(context: Context) -> bool:
    return context.data.for_pretrained and ("teach" not in context.inputs or bool(_teacher(context)))


def _image(context: Context) -> float:
    """One pass through the teacher. Before `teach` has chosen, a limited run will take a smaller size."""
    teacher, limited = _teacher(context), context.provenance["options"]["max_minutes"] is not None
    return (
        _whole_image(context) * ((teacher.summary["size"] if teacher else 168 if limited else 224) / 224) ** 2
    )


def _whole_image(context: Context) -> float:
    return (
        _RESNET_IMAGE if "resnet" in context.provenance["options"]["pretrained"].lower() else _TEACHER_IMAGE
    )


def _images(context: Context) -> int:
    return sum(len(context.data.subset(domain, "train")) for domain in DOMAINS)


def _choice(context: Context) -> dict:
    tune = context.parent / "tune" if context.parent else context.inputs.get("tune")
    return read_json(tune / "choice.json") if tune else {}


def _on_teacher(context: Context) -> bool:
    """Whether the model is a head on the teacher, as it mostly is where no budget forbids that."""
    if choice := _choice(context):
        return choice.get("stem", {}).get("network") == "pretrained" and not choice["retrain_cells"]
    given = context.provenance["options"]
    return _taught(context) and not (given["max_latency_ms"] or given["max_parameters"])


def _final_step(context: Context) -> float:
    options, choice = RetrainOptions.from_flags(context.provenance["options"]), _choice(context)
    if _on_teacher(context) or choice.get("retrain_cells") == 0:
        return _HEAD_STEP
    if "stem" in choice or (_taught(context) and not choice):
        return _STEM_STEP
    return _step(options, _side(options, context.data.image_size))


def _side(options: TrainingOptions, size: int) -> float:
    return size / STEM_STRIDES[stem_for(size) if options.stem == "auto" else options.stem]


def _step(options: TrainingOptions, side: float) -> float:
    work = options.batch_size / 32 * (side / 16) ** 2 * (options.channels / 12) ** 1.3
    return _STEP * options.cells / 3 * (0.1 + 0.9 * work)
