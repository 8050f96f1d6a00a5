"""Writes the genotype."""

from components.core import console
from components.core.files import read_json, write_json
from components.core.randomness import generator
from components.core.shared_options import SeedOptions
from components.core.stage import Context
from components.derive import RANDOM, DeriveOptions
from models.genotype import KINDS, Genotype
from models.published import PUBLISHED


def run(context: Context) -> None:
    options = context.settings[DeriveOptions]
    if genotype := options.given():
        origin = options.genotype if options.genotype in PUBLISHED else "file"
    elif options.genotype == RANDOM:
        rng = generator(context.settings[SeedOptions].seed, "derive/random")
        genotype, origin = Genotype.random(rng, max_skips=options.max_skips), RANDOM
    else:
        found = read_json(context.inputs["search"] / "architecture.json")
        genotype = Genotype.derive(found["normal"], found["reduce"], found["operations"], options.max_skips)
        origin = "search"
    write_json(context.folder / "genotype.json", genotype.to_dict())
    write_json(context.folder / "summary.json", {"origin": origin, "warnings": []})
    for kind in KINDS:
        console.say(
            f"derive: {kind}: " + " ".join(f"{name}({source})" for name, source in getattr(genotype, kind))
        )
