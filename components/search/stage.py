"""Trains the supernet of the run's search space, and writes the architecture that it found."""

from msgspec.structs import replace

from components import spaces
from components.core.stage import Context
from components.features.assets import Assets
from components.training import checkpoint, loop
from components.training.history import History
from components.training.search_options import SearchOptions


def run(context: Context) -> str:
    options = context.settings[SearchOptions]
    space = spaces.to_search(context, Assets.of(context), options.stem)
    history = History()
    with loop.explained_failures(options):
        if supernet := space.supernet():
            history = loop.train(supernet, "search", context)
        context.go_on_alone()
        architecture, summary = space.conclude(history)
    architecture.write(context.folder)
    replace(summary, steps=history.step, seconds=history.seconds).write(context.folder)
    checkpoint.discard(context.folder)
    return summary.title
