"""Labels the target by a committee of pretrained networks."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from components.core.errors import InputError
from components.core.options import Options, option
from components.core.shared_options import PretrainedOptions, RuntimeOptions, SeedOptions
from components.core.stage import Settings, Stage
from components.data.store import usable_part
from components.data.teacher import FIRST


class TeachOptions(Options):
    """The teachers."""

    prefix = "teach_"
    fixed = ("teach_*",)

    int8: bool = option(
        True,
        "Passes training images through a transformer in INT8, where they are many and that changes little.",
    )
    fine_tune: bool = option(
        True,
        "Where the frozen teachers are weak or at odds, tries a small network that is tuned on the source.",
    )


def _digests(settings: Settings, cache: Path, stored: Mapping[str, str]) -> Mapping[str, str]:
    from components.features import hub  # slow to import, and runs on digits need none of it
    from components.teach import descriptions

    options = settings[PretrainedOptions]
    found, names = {}, options.networks
    if described := descriptions.read(options.class_descriptions):
        found["class_descriptions"] = hashlib.sha256(json.dumps(described).encode()).hexdigest()
    # The further networks of `auto` belong to a release's algorithm, so other ones void no finished stage,
    # which needs no download of them either.
    own = {key: name for key, name in names.items() if key.startswith(FIRST)}
    networks = hub.fetch_all(names if any(hub.missing_bytes(*each) for each in own.items()) else own)
    found |= {key: hub.digest(networks[key]) for key in own}
    # Those of `auto` include SigLIP.
    readers = (networks[key].reads_text for key in options.committee)
    if options.class_descriptions and options.pretrained != "auto" and not any(readers):
        raise InputError("--class_descriptions needs SigLIP, with its tokenizer.json, among --pretrained.")
    return found


STAGE = Stage(
    "teach",
    (PretrainedOptions, TeachOptions, SeedOptions, RuntimeOptions, "target_classes"),
    {"ingest": usable_part},
    version=6,
    outside=_digests,
    runs_on="workers",
)
