"""Writes the export folder, and checks every file in it."""

import dataclasses
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

from components.core.errors import GateError
from components.core.files import plain, write_text
from components.core.records import Card, Metrics, Summary, Trained, Values, Verdict
from components.core.runtime import muted_stderr
from components.core.shared_options import BudgetOptions, UpdateOptions, VerdictOptions
from components.core.sizes import size_of
from components.core.stage import Context
from components.data.store import DOMAINS, Dataset
from components.data.teacher import Teacher
from components.export import ExportOptions, gates, handover
from components.quality import advice, drift, verdict
from components.quality.options import RequirementOptions
from export import parity
from export.decision import Decision, stored_in
from export.head import fold_temperature, last_dense
from export.inference import Classifier
from export.latency import measure_latency
from export.lite import write_tflite
from export.onnx_model import write_onnx
from export.saved_model import write_saved_model
from export.signature import INPUT, LABEL, NONE, OUTPUT
from models.spec import genotype_of

_INT8, _INTEGER = "model.int8.onnx", "model.int8.tflite"


def run(context: Context) -> None:
    options, budget = context.settings[ExportOptions], context.settings[BudgetOptions]
    data, folder = context.data, context.folder
    metrics, assessed = Metrics.read(context.inputs["evaluate"]), _checked_verdict(context)
    head, required = tuple(metrics.classes), metrics.required
    domain, floor = data.served_domain(head), context.settings[RequirementOptions].min_accuracy
    warnings = gates.check_accuracy(metrics, assessed.estimate, domain, floor)
    gates.check_recall(required)
    insisted = context.settings[UpdateOptions].accept_worse or context.reproducing
    warnings += gates.check_update(
        metrics.update, insisted, context.rounds[-1].file if context.rounds else None
    )

    shutil.rmtree(folder / "saved_model", ignore_errors=True)  # a killed save leaves temporary files in it
    model = keras.saving.load_model(context.inputs["retrain"] / "model.keras", compile=False)
    fold_temperature(model, metrics.calibration.temperature)
    shutil.copyfile(context.inputs["evaluate"] / drift.FILE, folder / drift.FILE)
    data = data.at(size_of(model.input_shape[1:3]))
    usage = {"classes": head, "preprocessing": data.preprocessing_of(domain)}
    onnx_path = folder / "model.onnx"
    decision = stored_in(context.inputs["evaluate"], *last_dense(model).kernel.shape)
    metadata = {key: json.dumps(value) for key, value in (usage | {"required": list(required)}).items()}
    converter = write_onnx(model, onnx_path, metadata, decision)
    gates.check_size(metrics.parameters, onnx_path.stat().st_size, budget)
    write_saved_model(model, folder / "saved_model", decision=decision)
    files = {"onnx": onnx_path, "saved_model": folder / "saved_model"}
    if options.tflite:
        files["tflite"] = folder / "model.tflite"
        write_tflite(model, files["tflite"], decision)
    images = handover.synthetic_images(max(parity.BATCH_SIZES), data.image_size)
    # One synthetic image, so that the way to "none of these" is checked too.
    checked = _check_parity(model, np.concatenate([_real_images(data), images[-1:]]), files, decision)
    probabilities, decided = Classifier(onnx_path, threads=1).decide(images)
    np.savez_compressed(folder / "reference.npz", images=images, probabilities=probabilities, label=decided)
    latency = gates.checked_latency(context, onnx_path, metrics.multiply_adds)

    quantized, withheld = dict[str, Values](), dict[str, str]()
    if options.int8:
        from components.export.int8 import Quantizer  # slow to import

        quantizer = Quantizer(model, onnx_path, decision, context, head)
        writers: dict[str, Callable[[Path], Values]] = {_INT8: lambda path: quantizer.onnx(path, metadata)}
        if options.tflite and quantizer.has_tokens:
            warnings.append(f"A transformer has no {_INTEGER}. Take a convolutional row with --choose.")
        elif options.tflite:
            writers[_INTEGER] = quantizer.tflite
        for name, write in writers.items():
            try:
                quantized[name] = write(folder / name)
            except GateError as error:
                (folder / name).unlink(missing_ok=True)
                withheld[name] = str(error)
    if int8 := quantized.get(_INT8):
        int8["latency"] = dataclasses.asdict(measure_latency(folder / _INT8, budget.latency_threads))
        warnings += gates.int8_warnings(int8, latency, onnx_path.stat().st_size)

    trained = Trained.read(context.inputs["retrain"])
    named = {
        "verdict": plain({key: assessed[key] for key in ("verdict", "reasons", "estimate", "labels")}),
        "pretrained": _pretrained(Teacher.among(context.inputs), trained.model),
        "provenance": dict(context.provenance),
    }
    card = Card(
        input={"name": INPUT, "dtype": "uint8", "shape": [None, *images.shape[1:]], "channels": "RGB"},
        output={"name": OUTPUT, "dtype": "float32", "shape": [None, len(head)]},
        decision={
            **{"name": LABEL, "dtype": "int64", "shape": [None], "none_of_these": NONE},
            "weights": decision.weights.tolist(),
            "rejects": bool(decision.center.any()),
        },
        classes=metrics.classes,
        preprocessing=data.preprocessing_of(domain),
        domain=domain,
        test={key: getattr(metrics[domain], key) for key in ("accuracy", "interval", "count")},
        calibration=metrics.calibration,
        parameters=metrics.parameters,
        multiply_adds=metrics.multiply_adds,
        bytes=onnx_path.stat().st_size,
        latency=dataclasses.asdict(latency),
        converter=converter,
        parity=checked,
        limits={
            "min_accuracy": floor,
            "min_recall": {name: each["share"] for name, each in required.items()},
            "max_parameters": budget.max_parameters,
            "max_latency_ms": budget.max_latency_ms,
            "max_megabytes": budget.max_megabytes,
        },
        int8=int8,
        int8_tflite=quantized.get(_INTEGER),
        withheld=withheld,
        genotype=genotype_of(trained.model),
        **handover.without_paths(named),
    )
    card.write(folder)
    handover.write(folder, card, data)
    # A line break inside a name would shift every later class.
    write_text(folder / "labels.txt", "".join(" ".join(name.splitlines()) + "\n" for name in head))
    gated = floor is not None or options.int8
    labels = dict.fromkeys(DOMAINS, 0) | {domain: gated * metrics.validation[domain].usable["count"]}
    Summary(labels=labels, warnings=warnings).write(folder)


def _checked_verdict(context: Context) -> Verdict:
    found = verdict.read(context.inputs["evaluate"])
    if required := context.settings[VerdictOptions].require_verdict:
        step = advice.next_step(found, context.data, context.provenance["command"], context.folder.parent)
        gates.check_verdict(found, required, step)
    return found


def _pretrained(teacher: Teacher | None, model: Values) -> Values | None:
    """The networks whose labels the model learned, and the one whose weights it holds."""
    if teacher is None:
        return None
    networks = teacher.summary.networks
    parts = {key: model[key] for key in ("cut", "trainable_from", "size")}
    teachers = [networks[key] for key in teacher.members if key in networks]
    return {
        "teacher": teachers[0],
        "teachers": teachers,
        "stem": model["backbone"] and networks[model["backbone"]] | parts,
        "cells": model["cells"]["count"] if model["cells"] else 0,
    }


def _real_images(data: Dataset) -> np.ndarray:
    """Training images spread over both domains, the target's first."""
    wanted = max(parity.BATCH_SIZES) - 1
    parts = []
    for domain, count in zip(reversed(DOMAINS), (wanted - wanted // 2, wanted // 2), strict=True):
        train = data.subset(domain, "train")
        index = np.linspace(0, len(train), min(count, len(train)), endpoint=False, dtype=int)
        parts.append(train.take(index, data.image_size))
    return np.concatenate(parts)


def _check_parity(
    model: keras.Model, images: np.ndarray, files: dict[str, Path], decision: Decision
) -> dict[str, Any]:
    try:
        with muted_stderr():  # LiteRT announces its delegate
            differences = parity.check_parity(model, images, *files.values(), decision=decision)
    except parity.ParityError as error:
        raise GateError(
            f"Export blocked by the parity check: {error} Try the library versions in requirements.txt."
        ) from error
    return {
        "largest_difference": dict(zip(files, differences, strict=True)),
        "batch_sizes": parity.BATCH_SIZES,
        "relative_tolerance": parity.RELATIVE_TOLERANCE,
        "absolute_tolerance": parity.ABSOLUTE_TOLERANCE,
    }
