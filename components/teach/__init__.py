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
    from components.features import hub  # slow to import, and runs on digits need none of it

    options = settings[PretrainedOptions]
    found, missing = {}, list[Unavailable]()
    for key, name in (options.networks | options.small_backbones).items():
        try:
            network = hub.fetch(key if key in options.networks else "pretrained_stem", name)
        except Unavailable as error:
            if options.named:
                raise
            found[key], missing = Unavailable.MARK, [*missing, error]
            if key == "pretrained":
                break
        else:
            # The small backbones belong to a release's algorithm, so other ones void no finished stage.
            found |= {key: hub.digest(network)} if key in options.networks else {}
    if missing:
        missing[0].instead = found
        raise missing[0]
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
