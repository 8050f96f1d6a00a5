"""Searches an architecture in a supernet: cells, or the sub-networks of a pretrained backbone."""

from components.core.shared_options import RuntimeOptions, SeedOptions
from components.core.stage import Context, Stage
from components.data.store import usable_part
from components.data.teacher import taught_part
from components.spaces.cells.problem import SearchProblem
from components.training.options import CellOptions, PrecisionOptions
from components.training.search_options import BoundOptions, SearchOptions


def _check(context: Context) -> None:
    options = context.settings[SearchOptions]
    options.check_replicas(context.settings[RuntimeOptions].cpu_replicas)
    if context.inputs:
        SearchProblem.make(options, context.data, context.settings[SeedOptions].seed)
    elif options.image_size:
        options.spec(options.image_size, 2, None)


STAGE = Stage(
    "search",
    (SearchOptions, BoundOptions, CellOptions, SeedOptions, PrecisionOptions, RuntimeOptions, "retrain_stem"),
    {"ingest": usable_part, "teach": taught_part},
    version=5,
    check=_check,
    inherited=lambda settings, folder: True,
    runs_on="workers",
)
