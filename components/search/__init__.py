"""Searches an architecture in a supernet: cells, or the sub-networks of a pretrained backbone."""

from components.core.options import declared
from components.core.shared_options import RuntimeOptions, SeedOptions, TimeOptions
from components.core.stage import Settings, Stage
from components.data.store import Dataset, usable_part
from components.data.teacher import taught_part
from components.spaces.cells.problem import SearchProblem
from components.training import forecasts
from components.training.options import LOGS, CellOptions, PrecisionOptions, RetrainOptions
from components.training.search_options import BoundOptions, SearchOptions


def _check(settings: Settings, data: Dataset | None) -> None:
    options = settings[SearchOptions]
    options.check_known_replicas(settings[RuntimeOptions])
    if data:
        SearchProblem.make(options, data, settings[SeedOptions].seed)
    elif options.image_size:
        options.spec(options.image_size, 2, None)


def _ignored(settings: Settings) -> set[str]:
    """The paper's search, on a learned stem, is the same for any model."""
    options, flags = settings[SearchOptions], {each.flag for each in declared(RetrainOptions)}
    return (
        flags | {"cell_search"}
        if options.stem != "auto" and options.recipe == "paper"
        else flags - {"retrain_stem"}
    )


STAGE = Stage(
    "search",
    (
        *(SearchOptions, BoundOptions, CellOptions, RetrainOptions),
        *(SeedOptions, PrecisionOptions, RuntimeOptions, TimeOptions),
    ),
    ignores=_ignored,
    guided_by=("retrain_stem", "max_latency_ms", "max_parameters", "latency_threads"),
    reads=("ingest", "teach"),
    reads_only={"ingest": usable_part, "teach": taught_part},
    spare=(*LOGS, "latent.json"),
    check=_check,
    version=5,
    distributed=True,
    caches=True,
    forecast=forecasts.search,
    inherited=lambda settings, folder: True,
    fixed=("search_*",),
)
