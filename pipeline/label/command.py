"""Picks the target images that are most worth labeling, and writes a table and a page to label them in.

python -m pipeline.label --workdir=runs/field --count=50 --test_count=100 --output=picks.csv
python -m pipeline.run --workdir=runs/field --target_labels_from=picks.csv
"""

import dataclasses
import shlex
from pathlib import Path

from components.core.console import show
from components.core.errors import InputError
from components.core.options import Options, option
from pipeline.engine import entry, flags, migrate
from pipeline.engine.folder import RunFolder

MOST_PICKS = 2000
_OURS = b"<h1>Which class is it?</h1>"


@dataclasses.dataclass(frozen=True)
class LabelOptions(Options):
    """How many images to pick, and where to write them."""

    workdir: str | None = option(None, "The finished run. It is only read.")
    count: int = option(50, "Images to learn from: doubtful and varied.", low=0, high=MOST_PICKS)
    test_count: int = option(
        0, "Images to score by, drawn at random from those that no training has seen.", low=0, high=MOST_PICKS
    )
    output: str = option(
        "picks.csv", "The table. Rows that are filled in stay. The page is written beside it, as .html."
    )
    seed: int = option(0, "Seeds the picks.", low=0, high=2**31 - 1)
    threads: int | None = option(None, "CPU threads; by default one for each usable core.", low=1, high=4096)


SECTIONS: flags.Sections = {"label": [LabelOptions]}


@entry.command
def main(argv: list[str] | None = None) -> None:
    options = LabelOptions.from_flags(flags.parse(argv, SECTIONS, __doc__))
    if not options.workdir:
        raise InputError("Name the run, as in --workdir=runs/field.")
    if not options.count + options.test_count:
        raise InputError("There is nothing to pick. Raise --count or --test_count.")
    folder, output = RunFolder(Path(options.workdir).expanduser()), Path(options.output).expanduser()
    if folder.saved() is None or not folder.in_place("ingest") or not folder.in_place("export"):
        raise InputError(
            f"{options.workdir} holds no finished run. Check --workdir, or finish the run first."
        )
    _check_output(output)
    from pipeline.label import picking, writing  # slow to import

    kept = writing.filled_rows(output)
    words = ["python", "-m", "pipeline.run", f"--workdir={options.workdir}", f"--target_labels_from={output}"]
    with migrate.view(folder) as seen:
        picks = picking.pick(seen, options.count, options.test_count, options.seed, options.threads, kept)
        writing.write(output, picks, seen, shlex.join(words), kept)
    tests = sum(each.purpose == "test" for each in picks)
    show(
        f"Picked {len(picks) - tests:,} images to learn from, and {tests:,} to score by.\n"
        f"Label them in {output.with_suffix('.html')} and save, or fill in {output} in a spreadsheet. Then:\n"
        f"  {shlex.join(words)}"
    )


def _check_output(output: Path) -> None:
    if output.suffix.lower() != ".csv" or not output.parent.is_dir() or output.is_dir():
        raise InputError(f"--output must name a .csv file in a folder that exists; got {str(output)!r}.")
    if (page := output.with_suffix(".html")).exists() and not (page.is_file() and _OURS in page.read_bytes()):
        raise InputError(f"{page} is no labeling page, and would be written over. Choose another --output.")
