"""Scores an exported model on any data, and says whether the data has drifted from the model's target.

  python -m pipeline.evaluate --model=runs/field/export next_week/

The data takes any form that `run` takes for --target, with or without labels.
"""

import json
import tempfile
from pathlib import Path

from components.core.console import show, warn
from components.core.errors import InputError
from components.core.options import option
from components.core.text import printable
from components.data.readers.registry import reader_for
from components.data.store import SPLITS
from pipeline.engine import entry, flags
from pipeline.engine.shipped import ModelOptions, read_export


class EvaluateOptions(ModelOptions):
    """The model, the part of the data to score, and the form of the result."""

    json: bool = option(False, "Prints JSON in place of the table.")
    page: str | None = option(None, "Also writes a self-contained HTML page, with pictures, to this file.")
    split: str | None = option(None, "Only this split, where the data has its own.", choices=SPLITS)


SECTIONS: flags.Sections = {"evaluate (the command)": [EvaluateOptions]}


@entry.command
def main(argv: list[str] | None = None) -> None:
    given, names = flags.parse_with_arguments(argv, SECTIONS, __doc__)
    options = EvaluateOptions.from_flags(given)
    if not options.model or len(names) != 1 or not names[0]:
        raise InputError("Give a model and one data set, as in: --model=runs/field/export next_week/")
    page = _page_file(options.page) if options.page else None
    from pipeline.evaluate import findings, showing  # slow to import
    from pipeline.evaluate.batch import Batch, Examiner

    examiner = Examiner(read_export(options.model), options.threads)
    with tempfile.TemporaryDirectory(prefix="adaptnas-") as scratch:
        location = options.location(names[0], Path(scratch))
        with reader_for(None, location) as reader:
            batch = Batch.of(reader.read(location), examiner, options.split)
        found = findings.of(batch, examiner)
        for text in found["warnings"]:
            warn(printable(text))
        if page:
            showing.write_page(page, found, batch, examiner, names[0], options.model)
    show(json.dumps(found, indent=2) if options.json else showing.text(found, page))


def _page_file(name: str) -> Path:
    path = Path(name).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or not path.parent.is_dir() or path.is_dir():
        raise InputError(f"--page must name an .html file in a folder that exists; got {name!r}.")
    return path
