"""Labels the target in a frozen pretrained network's feature space."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from components.core.errors import Unavailable
from components.core.options import Options, option
from components.core.shared_options import PretrainedOptions, RuntimeOptions, TimeOptions
from components.core.stage import Settings, Stage
from components.data.store import Dataset, usable_part
from components.training import forecasts


@dataclasses.dataclass(frozen=True)
class TeachOptions(Options):
    """The teacher's passes."""

    prefix = "teach_"

    int8: bool = option(
        True,
        "Passes training images through a transformer in INT8, where they are many and that changes little.",
    )


def _applies(settings: Settings, data: Dataset | None) -> bool:
    return settings[PretrainedOptions].named or bool(data and data.for_pretrained)


def _digests(settings: Settings, cache: Path) -> Mapping[str, str]:
    from components.teach import hub  # slow to import, and runs on digits need none of it

    options = settings[PretrainedOptions]
    found = dict.fromkeys(options.networks, Unavailable.MARK)
    for flag, name in options.networks.items():
        try:
            found[flag] = hub.digest(hub.fetch(flag, name))
        except Unavailable as error:
            error.instead = None if options.named else found
            raise
    return found


STAGE = Stage(
    "teach",
    (PretrainedOptions, TeachOptions, RuntimeOptions, TimeOptions),
    reads=("ingest",),
    reads_only={"ingest": usable_part},
    version=2,
    outside_inputs=_digests,
    applies=_applies,
    forecast=forecasts.teach,
    continues=True,
    fixed=("teach_*",),
)
