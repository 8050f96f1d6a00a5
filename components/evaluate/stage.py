"""Writes `metrics.json`: the final network's scores on the test and validation splits."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from components.assessment.metrics import Predictions
from components.core import console
from components.core.errors import RunError
from components.core.files import read_json, write_json
from components.core.stage import Context, Estimate
from components.data.store import DOMAINS, Dataset, Subset
from components.data.teacher import Teacher
from export.serving import serving_function
from export.signature import OUTPUT
from models.cost import multiply_adds, parameters

_SPLITS = ("test", "validation")
_PIXELS_A_BATCH = 2**18
_TYPICAL_START, _TYPICAL_PIXELS_A_SECOND = 3, 3e5  # for 5 cells of 8 channels on one core


# From stored images to probabilities.
Answer = Callable[[Subset], np.ndarray]


def run(context: Context) -> None:
    model = keras.saving.load_model(context.inputs["retrain"] / "model.keras", compile=False)
    trained, teacher = read_json(context.inputs["retrain"] / "summary.json"), Teacher.among(context.inputs)
    head, data = tuple(trained["classes"]), context.data.at(model.input_shape[1])
    embedded = teacher and "stem" in trained and teacher.stem_from(trained["stem"]) == teacher.stem
    answer = _from_embeddings(model, teacher) if teacher and embedded else _from_images(model)
    metrics = {
        "parameters": parameters(model),
        "multiply_adds": multiply_adds(model),
        "classes": head,
        **_scores(answer, head, data, teacher),
    }
    write_json(context.folder / "metrics.json", metrics)
    write_json(context.folder / "summary.json", {"warnings": _warnings(metrics)})


def _from_images(model: keras.Model) -> Answer:
    serve = serving_function(model)
    return lambda batch: serve(batch.take(size=model.input_shape[1]))[OUTPUT].numpy()


def _from_embeddings(model: keras.Model, teacher: Teacher) -> Answer:
    """For a head on the teacher itself, which every image has passed already."""
    head, embeddings = keras.Model(model.get_layer("head.norm_0").input, model.output), teacher.embeddings()
    return lambda batch: head(embeddings[batch.domain][batch.rows].astype(np.float32)).numpy()


def estimate(context: Context) -> Estimate:
    """Times one batch of the final network, where it exists already."""
    data = context.data
    count = sum(len(data.subset(domain, split)) for domain in DOMAINS for split in _SPLITS)
    if "retrain" not in context.inputs and (teacher := Teacher.among(context.inputs)):
        return Estimate(count * teacher.summary["seconds_an_image"], note="at most")
    if "retrain" not in context.inputs:
        seconds = _TYPICAL_START + count * data.image_size**2 / _TYPICAL_PIXELS_A_SECOND
        return Estimate(seconds, note="typical of 5 cells of 8 channels; not timed")
    marks = [time.monotonic()]
    model = keras.saving.load_model(context.inputs["retrain"] / "model.keras", compile=False)
    answer, data = _from_images(model), data.at(model.input_shape[1])
    images = data.subset("source", "train")[: _batch_size(data.image_size)]
    for _ in range(2):  # the first call also traces
        answer(images)
        marks.append(time.monotonic())
    start, batch = np.diff(marks)
    return Estimate(float(start + batch * count / len(images)), note="timed on one batch")


def _batch_size(image_size: int) -> int:
    return int(np.clip(_PIXELS_A_BATCH // image_size**2, 8, 256))


def _scores(answer: Answer, head: tuple[str, ...], data: Dataset, teacher: Teacher | None) -> dict[str, Any]:
    names = tuple(dict.fromkeys(head + data.classes))
    subsets = {
        (domain, split): data.scoring_subset(domain, split).relabeled(data.classes, names)
        for domain in DOMAINS
        for split in _SPLITS
    }
    scores: dict[str, Any] = {domain: {} for domain in DOMAINS} | {"validation": {}}
    with console.progress("evaluate", sum(map(len, subsets.values())), "image") as bar:
        for (domain, split), subset in subsets.items():
            answers = _predict(answer, subset, data.image_size, bar.update)
            predictions = Predictions(names, len(head), subset.labels, *answers)
            score = {**predictions.score(), "images": len(subset), "predicted": predictions.answers()}
            if teacher and domain == "target" and subset:
                scores.setdefault("teacher", {})[split] = _teacher_score(teacher, subset, predictions)
            if split == "test":
                scores[domain] = score | _details(predictions, subset, data.paths(domain))
            else:
                # Gates may not see hidden labels, so they get a score of their own.
                usable = data.subset(domain, split).relabeled(data.classes, names).labels
                score["usable"] = dataclasses.replace(predictions, labels=usable).score()
                scores["validation"][domain] = score
    return scores


def _teacher_score(teacher: Teacher, subset: Subset, student: Predictions) -> dict[str, Any]:
    """The teacher's accuracy on the same images, and how often the model gives its answer."""
    answers = teacher.soft_labels(subset.rows, student.names).argmax(1)
    agreement = float((answers == student.predicted).mean())
    return dataclasses.replace(student, predicted=answers).score() | {
        "agreement": agreement,
        "images": len(subset),
    }


def _predict(answer: Answer, subset: Subset, size: int, advance: Callable) -> tuple[np.ndarray, np.ndarray]:
    """Each image's likeliest class and its probability. Only one batch is in memory at a time."""
    predicted, confidence = np.empty(len(subset), np.int64), np.empty(len(subset), np.float32)
    batch_size = _batch_size(size)
    for start in range(0, len(subset), batch_size):
        batch = slice(start, start + batch_size)
        probabilities = answer(subset[batch])
        if not np.isfinite(probabilities).all():
            raise RunError("The final network's outputs are not finite. Retrain at a lower learning rate.")
        predicted[batch], confidence[batch] = probabilities.argmax(1), probabilities.max(1)
        advance(len(probabilities))
    return predicted, confidence


def _details(predictions: Predictions, subset: Subset, paths: list[str]) -> dict[str, Any]:
    names = predictions.names
    return {
        "per_class": predictions.per_class(),
        "confusion": predictions.confusion(),
        "mistakes": [
            {
                "row": int(subset.rows[index]),
                "path": paths[subset.rows[index]],
                "label": names[predictions.labels[index]],
                "predicted": names[predictions.predicted[index]],
                "probability": float(predictions.confidence[index]),
            }
            for index in predictions.mistakes()
        ],
    }


def _warnings(metrics: dict[str, Any]) -> list[str]:
    return [
        f"{score['outside_head']} of the {domain}'s {score['count']} scored test images are of classes that "
        "the model lacks. They count as mistakes."
        for domain in DOMAINS
        if (score := metrics[domain])["count"] and score["outside_head"]
    ]
