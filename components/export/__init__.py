"""Writes the final network as ONNX and SavedModel, behind the release gates."""

import dataclasses

from components.assessment.options import RequirementOptions
from components.core.errors import InputError
from components.core.options import Options, option
from components.core.shared_options import BudgetOptions, UpdateOptions, VerdictOptions
from components.core.stage import Settings, Stage, one_file
from components.data.store import Dataset, usable_part
from components.data.teacher import taught_part
from components.training import forecasts


@dataclasses.dataclass(frozen=True)
class ExportOptions(Options):
    """What is exported."""

    prefix = "export_"

    int8: bool = option(False, "Also writes model.int8.onnx, calibrated on the target's training images.")
    tflite: bool = option(False, "Also writes model.tflite, for LiteRT on phones and boards.")
    int8_tolerance: float = option(
        0.03,
        "How far the INT8 model's validation accuracy may fall below the float model's. "
        "Without labels, the share of images on which the two may disagree.",
        low=0,
        high=1,
    )


def check(settings: Settings, data: Dataset | None) -> None:
    """Refuses an accuracy floor that no label could test."""
    if data is None or settings[RequirementOptions].min_accuracy is None:
        return
    # With other classes and nothing to learn them from, the model will be one for the source.
    for_source = data.classes_differ and not len(data.subset("target", "train").labeled)
    domain = "source" if for_source else "target"
    if not len(data.subset(domain, "validation").labeled):
        raise without_labels(domain)


def without_labels(domain: str) -> InputError:
    return InputError(
        f"--min_accuracy needs {domain} validation images with labels of the model's classes, and this run "
        "has none that it may use (labels hidden by --target_labels never decide a gate). "
        "Provide such labels, or leave out --min_accuracy."
    )


STAGE = Stage(
    "export",
    options=(ExportOptions, RequirementOptions, BudgetOptions, VerdictOptions, UpdateOptions),
    reads=("ingest", "teach", "derive", "retrain", "evaluate"),
    reads_only={"ingest": usable_part, "teach": taught_part, "derive": one_file("genotype.json")},
    ignores=lambda settings: ("update_share",),
    check=check,
    version=2,
    stays=True,
    forecast=forecasts.export,
)
