"""Trains the supernet of the run's search space, and writes the architecture that it found."""

from components import spaces
from components.core.stage import Context
from components.features.assets import Assets
from components.training import checkpoint, loop
from components.training.search_options import SearchOptions


def run(context: Context) -> str:
    options = context.settings[SearchOptions]
    with loop.explained_failures(options):
        architecture, summary = spaces.to_search(context, Assets.of(context), options.stem).search()
    architecture.write(context.folder)
    summary.write(context.folder)
    checkpoint.discard(context.folder)
    return summary.title
