"""Runs a finished run again, in a fresh folder and process, and checks that the result is identical.

  python -m pipeline.reproduce --workdir=runs/field

Exits with 0 if it is, and with 3 if a stage differs or a file of the run is altered or missing.
"""

import contextlib
import itertools
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from components.core.console import say, show
from components.core.errors import GateError, InputError
from components.core.options import Options, option
from components.core.records import Taught
from components.core.shared_options import listed
from pipeline.engine import child, entry, environment, flags, results, stages, versions
from pipeline.engine.folder import RunFolder
from pipeline.engine.manifest import RELEASE, Manifest, changed
from pipeline.engine.plan import Pending, Planner
from pipeline.engine.request import Request, resolve
from pipeline.engine.store import Result
from pipeline.engine.versions import Version


class ReproduceOptions(Options):
    """Which run to repeat, and where."""

    workdir: str | None = option(None, "The finished run. It is only read.")
    reproduce_into: str | None = option(
        None, "A new folder for the second run, which is then kept. By default a temporary one."
    )
    threads: int | None = option(None, "CPU threads; by default as many as each stage had.", low=1, high=4096)


SECTIONS: flags.Sections = {"reproduce": [ReproduceOptions]}


@entry.command
def main(argv: list[str] | None = None) -> None:
    options = ReproduceOptions.from_flags(flags.parse(argv, SECTIONS, __doc__))
    if not options.workdir:
        raise InputError("Name the run to reproduce, as in --workdir=runs/field.")
    folder = RunFolder(Path(options.workdir).expanduser())
    if folder.saved() is None:
        raise InputError(f"{options.workdir} holds no run: it has no run.json. Check --workdir.")
    shown = {name: result for name in stages.NAMES if (result := Result.at(folder.path / name))}
    _require_release(shown)
    request = resolve({"workdir": str(folder.path), "stage": ",".join(shown) or "ingest"})
    chain = _chain(_finished_version(request, shown))
    with _fresh_folder(options.reproduce_into) as again:
        _require_current(request, again)
        # Each link starts from its stored parent, which has just been shown to repeat.
        for version in chain[:-1]:
            say(f"Version {version.number}, which this run is an update of:")
            with tempfile.TemporaryDirectory(dir=again.path) as scratch:
                _repeat(version, RunFolder(Path(scratch)), options)
        names = _repeat(chain[-1], again, options)
    links = "".join(f" So is version {each.number}." for each in reversed(chain[:-1]))
    show(f"Reproduced {folder.path}: {', '.join(names)} are identical, and every file is intact.{links}")


def _finished_version(request: Request, shown: Mapping[str, Result]) -> Version:
    """The one in use, once every file in place has been checked."""
    root = request.folder.path
    version = versions.in_use(request.folder)
    if not version or request.folder.outdated("export"):
        raise InputError(
            f"The run is not finished: it has no current export. Finish it with\n  {request.command}"
        )
    damage = [
        f"{name}/manifest.json is missing or unreadable" for name in version.stages if name not in shown
    ]
    damage += [text for result in shown.values() for text in result.damage(thorough=True)]
    if damage:
        raise GateError(f"{root} is not as its run left it:\n  " + "\n  ".join(damage))
    return version


def _chain(last: Version) -> list[Version]:
    """The versions that it descends from, the first one first. One whose parent was freed is only read."""
    known, chain = versions.of(last.folder), [last]
    while number := chain[0].saved.parent:
        if number not in known and chain[1:]:
            return chain[1:]
        if number not in known:
            raise InputError(f"The run is an update of version {number}, which has been freed.")
        _require_release(known[number].stages)
        known[number].require_intact()
        chain.insert(0, known[number])
    return chain


def _repeat(version: Version, again: RunFolder, options: ReproduceOptions) -> list[str]:
    stored = {name: result for name, result in version.stages.items() if name in results.COMPARED}
    if not _has_its_data(version, again):
        say("ingest: the data has changed since, so its stored images are used")
        again.store.add_copy(stored.pop("ingest"))
    # Thread counts decide the order of sums, so stages that had different ones get a process each.
    for machine, group in itertools.groupby(stored, lambda name: _machine(stored[name].manifest, options)):
        status = _rerun(version, again, names := list(group), *machine)
        for name in names:
            _compare(stored[name], again, status)
    return list(stored)


def _has_its_data(version: Version, again: RunFolder) -> bool:
    request = Request(again, version.saved, frozenset(["ingest"]), ())
    with contextlib.suppress(InputError):
        return Planner(request, again.cache).outside("ingest") == version.saved.domains
    return False


def _require_release(found: Mapping[str, Result]) -> None:
    """The same bits are promised only within a release."""
    for result in (each for name, each in found.items() if name in results.COMPARED):
        made = result.manifest
        if made.release != RELEASE or made.recipe.version != stages.get(result.stage).version:
            raise InputError(
                f"{result.path} was made by {made.release}, with version {made.recipe.version} of its "
                f"algorithm, which {RELEASE} cannot repeat. The run stays valid; install {made.release} to "
                "reproduce it."
            )


def _require_current(request: Request, again: RunFolder) -> None:
    """Finds, without training, what is sure to differ."""
    for name, state in Planner(request, again.cache).plan().items():
        made = request.folder.in_place(name)
        if not (made and isinstance(state, Pending) and state.recipe and name in results.COMPARED):
            continue
        if changed(made.manifest.recipe.options, state.recipe.options):
            raise InputError(
                f"The run is not finished: {name} is stale ({state.why}). Finish it with\n  {request.command}"
            )
        raise GateError(f"Not reproduced: {name} is the first stage that differs, because {state.why}.")


@contextlib.contextmanager
def _fresh_folder(path: str | None) -> Iterator[RunFolder]:
    if path is None:
        with tempfile.TemporaryDirectory(prefix="adaptnas-") as name:
            yield RunFolder(Path(name))
        return
    folder = Path(path).expanduser()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Give --reproduce_into a new one.")
    folder.mkdir(parents=True, exist_ok=True)
    yield RunFolder(folder)


def _machine(manifest: Manifest, options: ReproduceOptions) -> tuple[int, str | None]:
    return options.threads or manifest.environment["threads"], manifest.environment.get("onednn")


def _rerun(version: Version, again: RunFolder, names: list[str], threads: int, onednn: str | None) -> int:
    values: dict[str, Any] = {**version.saved.options, "preset": version.saved.preset, "threads": threads}
    values |= {"stage": ",".join(names), "workdir": again.path, **_pinned_networks(version)}
    variables = {"TF_ENABLE_ONEDNN_OPTS": onednn} if onednn else {}
    with child.start(values, variables=variables, reproduces=version) as process:
        return process.wait()


def _pinned_networks(version: Version) -> dict[str, str]:
    """The flags that name networks on the hub, with the commits that the run had."""
    teach = version.stages.get("teach")
    networks = Taught.read(teach.path).networks.values() if teach else ()
    pinned = {
        x["name"]: f"{x['name'].partition('@')[0]}@{x['revision']}" for x in networks if "revision" in x
    }
    named = ("pretrained", "pretrained_stem") if pinned else ()
    return {flag: ",".join(pinned.get(x, x) for x in listed(version.saved.options[flag])) for flag in named}


def _compare(first: Result, again: RunFolder, status: int) -> None:
    name = first.stage
    repeated = again.in_place(name)
    if repeated is None:
        raise entry.failure(
            status, f"Not reproduced: the second run stopped before it finished {name}; see above."
        )
    if difference := results.first_difference(name, first.path, repeated.path):
        changes = environment.differences(first.manifest.environment, repeated.manifest.environment)
        if not first.manifest.environment.get("deterministic", True):
            changes.append(f"{name} ran with --deterministic=false")
        same = "Versions, threads and CPU are the same."
        cause = f"This may explain it: {'; '.join(changes)}." if changes else same
        raise GateError(f"Not reproduced: {name} is the first stage that differs, in {difference}.\n{cause}")
    say(f"{name}: identical")


if __name__ == "__main__":
    sys.exit(main())
