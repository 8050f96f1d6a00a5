"""The network that a run retrains, once `tune` has chosen its stem, and what computing its maps will cost."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from components.core.shared_options import SeedOptions
from components.core.stage import Context
from components.data.feed import Feed
from components.data.map_feed import MOST_VIEWS, MapFeed
from components.training import distribute
from components.training.options import PrecisionOptions, RetrainOptions
from components.training.problem import RetrainProblem, genotype_of
from components.training.retraining import Retraining
from components.training.stems import Stems
from models.genotype import Genotype


def chosen_options(options: RetrainOptions, choice: Mapping[str, Any]) -> RetrainOptions:
    """`choice` is as in `tune/choice.json`: flags, and perhaps a `stem` and a `genotype`.

    No cells is no value of the flag.
    """
    flags = choice.keys() - {"stem", "genotype"}
    values = {flag.removeprefix(options.prefix): choice[flag] for flag in flags}
    return dataclasses.replace(options, **{**values, "cells": values.get("cells") or options.cells})


def retraining(
    context: Context,
    options: RetrainOptions,
    choice: Mapping[str, Any],
    stems: Stems | None,
    problem: RetrainProblem | None = None,
    most_views: int = MOST_VIEWS,
    distributed: bool = False,
) -> Retraining:
    """`problem` and `most_views` can cut the training down to a trial. Only `distributed` takes a cluster."""
    chosen, data, maps = chosen_options(options, choice), context.data, None
    if stems and "stem" in choice:
        maps = stems.maps(stems.teacher.stem_from(choice["stem"]))
        problem = problem or RetrainProblem.make(options, data, stems.teacher)
        problem = problem.on_maps(maps.shape, choice["retrain_cells"], chosen)
    else:
        problem = problem or RetrainProblem.make(chosen, data, stems.teacher if stems else None)
    seed, dtype = context.settings[SeedOptions].seed, context.settings[PrecisionOptions].dtype
    genotype = Genotype.from_dict(choice["genotype"]) if "genotype" in choice else genotype_of(context)
    strategy = (distribute.strategy if distributed else distribute.local_strategy)(options.batch_size)
    return Retraining(genotype, chosen, data, seed, strategy, dtype, problem, maps, most_views)


def map_seconds(feed: Feed, images: int, draws: float) -> float:
    """The time for the maps of a training that draws `draws` times from so many images."""
    if not isinstance(feed, MapFeed):
        return 0.0
    views = feed.view_count - bool(feed.maps.stored)
    return min(images * views, draws) * feed.maps.seconds_an_image()
