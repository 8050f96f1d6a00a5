"""Turns the searched architecture into a genotype, or passes on the one that `--genotype` names."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from components.core.errors import InputError
from components.core.options import Options, option
from components.core.records import Architecture
from components.core.shared_options import SeedOptions
from components.core.stage import Settings, Stage, one_file
from components.training.options import MOST_RIVALS, SEARCHED_RIVALS
from models.cells.genotype import Genotype
from models.cells.published import PUBLISHED
from models.spec import checked_sub_network

RANDOM = "random"


class DeriveOptions(Options):
    """Which networks enter the table."""

    prefix = "derive_"
    fixed = ("genotype", "derive_*")

    genotype: str | None = option(
        None,
        f"Skips the search and uses a published cell ({', '.join(PUBLISHED)}), `{RANDOM}`, or a JSON "
        "file with cells or a sub-network.",
        flag="genotype",
        hashed=False,
        path=True,
    )
    max_skips: int = option(2, "The most skip connections in a searched or random normal cell.", low=0)
    rivals: int | None = option(
        None,
        f"Genotypes that meet it in the table: by default {SEARCHED_RIVALS} for a searched one, and "
        "none for a random cell. A given genotype has none.",
        low=0,
        high=MOST_RIVALS,
    )

    def given(self) -> dict[str, Any] | None:
        """The published cell, or the file's cell or sub-network."""
        if self.genotype is None or self.genotype == RANDOM:
            return None
        if self.genotype in PUBLISHED:
            return PUBLISHED[self.genotype].to_dict()
        try:
            found = json.loads(Path(self.genotype).read_bytes())
            is_cell = "backbone" not in (found or ())
            return Genotype.from_dict(found).to_dict() if is_cell else checked_sub_network(found)
        except OSError as error:
            raise InputError(
                f"--genotype must be one of {', '.join(PUBLISHED)}, {RANDOM} or a JSON file; "
                f"cannot read {self.genotype}: {error.strerror}."
            ) from None
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f"--genotype={self.genotype} is not a genotype in JSON: {error}") from None


def _digests(settings: Settings, cache: Path, stored: Mapping[str, str]) -> Mapping[str, str]:
    options = settings[DeriveOptions]
    if options.genotype is None:
        return {}
    given = options.given()
    return {"genotype": hashlib.sha256(json.dumps(given).encode()).hexdigest() if given else RANDOM}


STAGE = Stage(
    "derive",
    (DeriveOptions, SeedOptions, "search_operations", "search_nodes"),
    {"search": one_file(Architecture.FILE)},
    version=3,
    outside=_digests,
    inherited=lambda settings, folder: True,
    runs_on="numpy",
)
