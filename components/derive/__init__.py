"""Turns the searched architecture into a genotype, or passes on the one that `--genotype` names."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from components.core.errors import InputError
from components.core.options import Options, declared, option
from components.core.shared_options import SeedOptions
from components.core.stage import Settings, Stage, one_file
from components.training.options import MOST_RIVALS, SEARCHED_RIVALS
from components.training.search_options import SearchOptions
from models.genotype import Genotype
from models.published import PUBLISHED

RANDOM = "random"


@dataclasses.dataclass(frozen=True)
class DeriveOptions(Options):
    """Which cells are trained."""

    prefix = "derive_"

    genotype: str | None = option(
        None,
        f"Skips the search and uses a published cell ({', '.join(PUBLISHED)}), `{RANDOM}`, or a JSON file.",
        flag="genotype",
        hashed=False,
        path=True,
    )
    max_skips: int = option(2, "The most skip connections in a searched or random normal cell.", low=0)
    rivals: int | None = option(
        None,
        f"Cells that meet it under --tune_race: by default {SEARCHED_RIVALS} for a searched cell, and "
        "none for a random one. A given cell has none.",
        low=0,
        high=MOST_RIVALS,
    )

    def given(self) -> Genotype | None:
        """The published cell or the file's."""
        if self.genotype is None or self.genotype == RANDOM:
            return None
        if self.genotype in PUBLISHED:
            return PUBLISHED[self.genotype]
        try:
            return Genotype.from_dict(json.loads(Path(self.genotype).read_bytes()))
        except OSError as error:
            raise InputError(
                f"--genotype must be one of {', '.join(PUBLISHED)}, {RANDOM} or a JSON file; "
                f"cannot read {self.genotype}: {error.strerror}."
            ) from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"--genotype={self.genotype} is not a genotype in JSON: {error}") from None


def _digests(settings: Settings, cache: Path) -> Mapping[str, str]:
    options = settings[DeriveOptions]
    if options.genotype is None:
        return {}
    given = options.given()
    return {"genotype": hashlib.sha256(json.dumps(given.to_dict()).encode()).hexdigest() if given else RANDOM}


def _ignored(settings: Settings) -> set[str]:
    """Only a random cell depends on the search's options."""
    options, flags = settings[DeriveOptions], {each.flag for each in declared(SearchOptions)}
    return flags - {"search_operations", "search_nodes"} if options.genotype == RANDOM else flags


STAGE = Stage(
    "derive",
    (DeriveOptions, SearchOptions, SeedOptions),
    ignores=_ignored,
    version=2,
    reads=("search",),
    reads_only={"search": one_file("architecture.json")},
    outside_inputs=_digests,
    tensorflow=False,
    inherited=True,
    fixed=("genotype", "derive_*"),
)
