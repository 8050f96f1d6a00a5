"""Searches a normal and a reduction cell in a supernet."""

from components.core.shared_options import RuntimeOptions, SeedOptions, TimeOptions
from components.core.stage import Settings, Stage
from components.data.store import Dataset, usable_part
from components.data.teacher import taught_part
from components.search.problem import SearchProblem
from components.training import forecasts
from components.training.options import LOGS, PrecisionOptions
from components.training.search_options import BoundOptions, SearchOptions


def _check(settings: Settings, data: Dataset | None) -> None:
    options = settings[SearchOptions]
    options.check_known_replicas(settings[RuntimeOptions])
    if data:
        SearchProblem.make(options, data, settings[SeedOptions].seed)
    elif options.image_size:
        options.spec(options.image_size, 2, None)


STAGE = Stage(
    "search",
    (SearchOptions, BoundOptions, SeedOptions, PrecisionOptions, RuntimeOptions, TimeOptions),
    reads=("ingest", "teach"),
    reads_only={"ingest": usable_part, "teach": taught_part},
    spare=(*LOGS, "latent.json"),
    check=_check,
    version=2,  # 1 resized to --search_image_size in every step
    distributed=True,
    caches=True,
    forecast=forecasts.search,
    inherited=True,
    fixed=("search_*",),
)
