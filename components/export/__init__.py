"""Writes the final network as ONNX and SavedModel, behind the release gates."""

from components.core.options import Options, option
from components.core.shared_options import BudgetOptions, VerdictOptions
from components.core.stage import Stage, one_file, whole
from components.data.store import usable_part
from components.data.teacher import taught_part
from components.quality.options import RequirementOptions


class ExportOptions(Options):
    """What is exported."""

    prefix = "export_"

    int8: bool = option(
        False, "Also writes model.int8.onnx, calibrated on the target's training images.", main=True
    )
    tflite: bool = option(
        False, "Also writes model.tflite for LiteRT and, with --export_int8, model.int8.tflite."
    )
    int8_tolerance: float = option(
        0.03,
        "The share of its decisions that an INT8 file may change, and of its accuracy or a required recall "
        "that it may lose. Past that, the file is withheld.",
        low=0,
        high=1,
    )


STAGE = Stage(
    "export",
    (ExportOptions, RequirementOptions, BudgetOptions, VerdictOptions, "accept_worse"),
    {
        "ingest": usable_part,
        "teach": taught_part,
        "derive": one_file("genotype.json"),
        "retrain": whole,
        "evaluate": whole,
    },
    version=4,
)
