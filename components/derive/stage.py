"""Writes the genotype, and the rivals that meet it in the table."""

import itertools

from components import spaces
from components.core.files import write_json
from components.core.randomness import generator
from components.core.records import Architecture, Derived
from components.core.shared_options import SeedOptions
from components.core.stage import Context
from components.derive import RANDOM, DeriveOptions
from components.spaces.cells.genotypes import distinct
from components.training.search_options import SearchOptions
from models.cells.genotype import Genotype
from models.cells.published import PUBLISHED


def run(context: Context) -> str:
    found = _genotypes(context)
    first, *rivals = found or [{"origin": None}]
    genotype = {key: value for key, value in first.items() if key != "origin"}
    write_json(context.folder / "genotype.json", genotype or None)
    if rivals:
        write_json(context.folder / spaces.RIVALS, rivals)
    Derived(first["origin"]).write(context.folder)
    return f"{len(found)} genotype{'s' * (len(found) != 1)}"


def _genotypes(context: Context) -> list[spaces.Found]:
    options, seed = context.settings[DeriveOptions], context.settings[SeedOptions].seed
    if given := options.given():
        return [{"origin": options.genotype if options.genotype in PUBLISHED else "file", **given}]
    if options.genotype == RANDOM:
        space, rng = context.settings[SearchOptions], generator(seed, "derive/random")
        drawn = (
            Genotype.random(rng, space.nodes, options.max_skips, space.operation_names)
            for _ in itertools.count()
        )
        return distinct(((RANDOM, each) for each in drawn), 1 + (options.rivals or 0))
    architecture = Architecture.read(context.inputs["search"])
    return spaces.derive(architecture, options.max_skips, options.rivals, seed)
