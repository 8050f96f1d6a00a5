"""Gathers what the verdict weighs, for the evaluate stage and for the labeling page. No TensorFlow here."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from components.core.records import Trained
from components.data.teacher import Teacher
from components.evaluate import doubts
from components.quality import verdict, warnings
from components.quality.stored import Stored


def of(
    stored: Stored, inputs: Mapping[str, Path], bar: float | None, required: Mapping[str, Any]
) -> verdict.Evidence:
    """`inputs` are the stages that evaluate reads."""
    warned, data = {name: doubts(name, folder) for name, folder in inputs.items()}, stored.data
    signs = warnings.of(stored, Teacher.among(inputs), Trained.read(inputs["retrain"]))
    return verdict.Evidence(
        stored.usable("target", "test"),
        verdict.BAR if bar is None else bar,
        required,
        warned.pop("ingest"),
        [*signs, *((verdict.CHECK, f"The {x} stage warned: {text}") for x in warned for text in warned[x])],
        arrivals := data.arrivals("target"),
        arrivals[rows := data.subset("target", "test").rows],
        None if (answers := data.baseline(stored.names)) is None else answers[rows],
    )
