"""Picks the target images that are most worth labeling, and lets you label them on a page or in a table.

python -m pipeline.label --workdir=runs/field --serve
python -m pipeline.run --workdir=runs/field --target_labels_from=picks.csv
"""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from components.core.console import show
from components.core.errors import InputError
from components.core.options import Options, option
from components.core.text import command, printable
from components.data.tables import picks_table
from components.data.tables.label_rounds import Row
from components.quality.advice import MOST_PICKS
from pipeline.engine import child, entry, flags, migrate
from pipeline.engine.folder import RunFolder
from pipeline.label.sitting import Sitting

_OURS = b"<h1>Which class is it?</h1>"


class LabelOptions(Options):
    """How many images to pick, and where to write them."""

    workdir: str | None = option(None, "The finished run. It is only read.")
    count: int = option(50, "New images to learn from: varied, and later doubtful.", low=0, high=MOST_PICKS)
    test_count: int = option(
        0, "Images to score by, drawn at random from those that no training has seen.", low=0, high=MOST_PICKS
    )
    output: str = option(
        "picks.csv",
        "The table. Once it is filled in, its rows stay and guide the picks. The page goes beside it.",
    )
    serve: bool = option(False, "Open the page on a local server, which picks anew after every ten answers.")
    port: int = option(0, "The server's port; by default a free one.", low=0, high=65535)
    seed: int = option(0, "Seeds the picks.", low=0, high=2**31 - 1)
    threads: int | None = option(None, "CPU threads; by default one for each usable core.", low=1, high=4096)


SECTIONS: flags.Sections = {"label": [LabelOptions]}


@entry.command
def main(argv: list[str] | None = None) -> None:
    child.end_with_parent()
    options = LabelOptions.from_flags(flags.parse(argv, SECTIONS, __doc__))
    if not options.workdir:
        raise InputError("Name the run, as in --workdir=runs/field.")
    if not options.count + options.test_count and not options.serve:
        raise InputError("There is nothing to pick. Raise --count or --test_count.")
    folder = RunFolder(Path(options.workdir).expanduser())
    output = Path(options.output).expanduser()
    if folder.saved() is None or not folder.in_place("ingest") or not folder.in_place("export"):
        raise InputError(
            f"{options.workdir} holds no finished run. Check --workdir, or finish the run first."
        )
    _check_output(output)
    from pipeline.label.desk import Desk  # slow to import
    from pipeline.label.learner import Learner
    from pipeline.label.page import Page

    words = [f"--workdir={options.workdir}", f"--target_labels_from={output}"]
    with picks_table.locked(output), migrate.view(folder) as seen:
        rows = picks_table.kept(output)
        desk = Desk(seen)
        page, rows = Page(desk, output, command("run", *words)), desk.pinned(rows)
        try:
            known = desk.known(rows)
        except InputError as error:
            mark = f"A new class needs {picks_table.NEW_CLASS!r} in the column `{picks_table.REMARK}`."
            raise InputError(f"{output}: {error} {mark}") from None
        sitting = Sitting.of(output) if options.serve else Sitting()
        count, test_count = sitting.remaining(rows, [options.count, options.test_count])
        count, tests = desk.spare(known, count), desk.test_picks(known, test_count, options.seed)
        learner = Learner(desk, options.seed, options.threads)
        if options.serve:
            from pipeline.label.server import serve

            session = serve(page, learner, rows, count, tests, options.port, sitting)
            rows, lines = session.rows(), list(session.findings.outlook)
            lines.append(f"{output} has {sum(bool(row.label) for row in rows):,} labels. Update the model:")
        else:
            rows, findings = rows + _mixed(learner.pick(known, count), tests), learner.findings(known)
            page.write(rows, findings)
            picks_table.write(output, rows)
            lines = [
                *findings.lines(page.album.paths),
                f"Picked {count:,} images to learn from, and {len(tests):,} to score by.",
                f"Label them in {output.with_suffix('.html')} and save, or fill in {output}.",
                "Repeat this command for the next picks, or update the model:",
            ]
        show("\n".join(map(printable, lines)))
        csv.writer(listed := io.StringIO(), lineterminator="").writerow(added := desk.added(rows))
        show("  " + command("run", *words, *[f"--new_classes={listed.getvalue()}"] * bool(added)))


def _mixed(train: Sequence[Row], tests: Sequence[Row]) -> list[Row]:
    """Spread evenly among each other, so that stopping at any time leaves some of both."""
    places = [((at + 0.5) / len(rows), row) for rows in (train, tests) for at, row in enumerate(rows)]
    return [row for _, row in sorted(places, key=lambda each: each[0])]


def _check_output(output: Path) -> None:
    if output.suffix.lower() != ".csv" or not output.parent.is_dir() or output.is_dir():
        raise InputError(f"--output must name a .csv file in a folder that exists; got {str(output)!r}.")
    if (page := output.with_suffix(".html")).exists() and not (page.is_file() and _OURS in page.read_bytes()):
        raise InputError(f"{page} is no labeling page, and would be written over. Choose another --output.")
