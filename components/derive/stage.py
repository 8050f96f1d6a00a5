"""Writes the genotype, and the cells that may meet it in the selection."""

import functools
from collections.abc import Iterable

import numpy as np

from components.core import console
from components.core.files import read_json, write_json
from components.core.randomness import generator
from components.core.shared_options import SeedOptions
from components.core.stage import Context
from components.derive import RANDOM, DeriveOptions
from components.selection import rivals
from components.selection.rivals import RIVALS
from components.training.options import SEARCHED_RIVALS
from components.training.search_options import SearchOptions
from models.genotype import KINDS, Genotype
from models.published import PUBLISHED


def run(context: Context) -> None:
    options, seed = context.settings[DeriveOptions], context.settings[SeedOptions].seed
    others: Iterable[rivals.Rival] = ()
    if genotype := options.given():
        origin = options.genotype if options.genotype in PUBLISHED else "file"
    elif options.genotype == RANDOM:
        space = context.settings[SearchOptions]
        rng = generator(seed, "derive/random")
        draw = functools.partial(Genotype.random, rng, space.nodes, options.max_skips, space.operation_names)
        genotype, origin, others = draw(), RANDOM, rivals.drawn(draw)
    else:
        found = read_json(context.inputs["search"] / "architecture.json")
        logits, operations = np.array([found[kind] for kind in KINDS]), found["operations"]
        genotype, origin = Genotype.derive(logits[0], logits[1], operations, options.max_skips), "search"
        others = rivals.of_a_search(logits, operations, options.max_skips, generator(seed, "derive/rivals"))
        if not found.get("searched", True):  # the first rival is a chain, which wins most selections
            origin, genotype = next(iter(others))
    write_json(context.folder / "genotype.json", genotype.to_dict())
    count = SEARCHED_RIVALS * (origin == "search") if options.rivals is None else options.rivals
    if entered := rivals.first_new(others, genotype, count):
        write_json(context.folder / RIVALS, [{"origin": name, **each.to_dict()} for name, each in entered])
    write_json(context.folder / "summary.json", {"origin": origin, "warnings": []})
    for kind in KINDS:
        console.say(
            f"derive: {kind}: " + " ".join(f"{name}({source})" for name, source in getattr(genotype, kind))
        )
