"""Trains the supernet of the run's search space, and writes the architecture that it found."""

from components import spaces
from components.core.files import write_json
from components.core.shared_options import RuntimeOptions
from components.core.stage import Context
from components.features.shelf import Shelf
from components.training import loop
from components.training.history import History
from components.training.pace import Pace
from components.training.search_options import SearchOptions


def run(context: Context) -> str:
    space, folder, history = _space(context), context.folder, History()
    with loop.explained_failures(context.settings[SearchOptions]):
        if supernet := space.supernet():
            seconds = context.settings[RuntimeOptions].checkpoint_seconds
            history = loop.train(supernet, "search", folder, context.chief, seconds, Pace.of(context))
        if not context.chief:
            return ""
        architecture, summary = space.conclude(history)
    write_json(folder / "architecture.json", architecture)
    write_json(folder / "summary.json", summary | {"steps": history.step, "seconds": history.seconds})
    return summary["title"]


def rehearsal(context: Context) -> loop.Task | None:
    """A search on a backbone needs its teacher first."""
    return None if context.data.for_pretrained else _space(context).supernet()


def _space(context: Context) -> spaces.Space:
    return spaces.to_search(context, Shelf.of(context), context.settings[SearchOptions].stem)
