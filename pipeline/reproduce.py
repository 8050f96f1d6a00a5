"""Runs a finished run again, in a fresh folder and process, and checks that the result is identical.

  python -m pipeline.reproduce --workdir=runs/field

Exits with 0 if it is, and with 3 if a stage differs or a file of the run is altered or missing.
"""

import contextlib
import dataclasses
import itertools
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from components.core.console import say, show
from components.core.errors import GateError, InputError
from components.core.files import read_json
from components.core.options import Options, option
from components.core.shared_options import listed
from components.data.store import Dataset
from pipeline.engine import child, entry, environment, flags, results, stages, versions
from pipeline.engine.folder import RunFolder
from pipeline.engine.manifest import RELEASE, Manifest
from pipeline.engine.outside import Outside
from pipeline.engine.plan import Pending, Planner
from pipeline.engine.request import Request, resolve


@dataclasses.dataclass(frozen=True)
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
    if RunFolder(Path(options.workdir).expanduser()).saved() is None:
        raise InputError(f"{options.workdir} holds no run: it has no run.json. Check --workdir.")
    _require_release(RunFolder(Path(options.workdir).expanduser()))
    chain = [_request(Path(options.workdir).expanduser())]
    while earlier := chain[0].earlier:
        if len(chain) > 1 and not earlier.path.exists():  # it was freed, so the one after it can only be read
            del chain[0]
            break
        versions.stored(earlier, chain[0].parent or 0)
        _require_release(earlier)
        chain.insert(0, _request(earlier.path))
    manifests = [_intact_stages(request) for request in chain]
    with _fresh_folder(options.reproduce_into) as again:
        _require_current(chain[-1], again, manifests[-1])
        # Each link starts from its stored parent, which has just been shown to repeat.
        for request, own in zip(chain[:-1], manifests, strict=False):
            say(f"Version {request.folder.path.name}, which this run is an update of:")
            with tempfile.TemporaryDirectory(dir=again.path) as scratch:
                _repeat(request, RunFolder(Path(scratch)), own, options, data_may_differ=True)
        _repeat(chain[-1], again, manifests[-1], options)
    links = "".join(f" So is version {each.folder.path.name}." for each in reversed(chain[:-1]))
    path, names = chain[-1].folder.path, ", ".join(manifests[-1])
    show(f"Reproduced {path}: {names} are identical, and every file is intact.{links}")


def _request(folder: Path) -> Request:
    request = resolve({"stage": "report", "workdir": str(folder)})
    if (folder / "ingest/summary.json").exists():
        with contextlib.suppress(ValueError):  # an altered file is named later
            return request.for_data(Dataset(folder / "ingest"))
    return request


def _repeat(
    request: Request,
    again: RunFolder,
    manifests: dict[str, Manifest],
    options: ReproduceOptions,
    data_may_differ: bool = False,
) -> None:
    if data_may_differ and not _has_its_data(request, again, manifests["ingest"]):
        say("ingest: the data has changed since, so its stored images are used")
        again.borrow("ingest", request.folder.path / "ingest")
        manifests = {name: each for name, each in manifests.items() if name != "ingest"}
    # Thread counts decide the order of sums, so stages that had different ones get a process each.
    for machine, names in itertools.groupby(manifests, lambda name: _machine(manifests[name], options)):
        batch = {name: manifests[name] for name in names}
        status = _rerun(request, again, list(batch), *machine)
        for name, manifest in batch.items():
            _compare(name, manifest, request.folder, again, status)


def _has_its_data(request: Request, again: RunFolder, ingest: Manifest) -> bool:
    try:
        found = Outside(dataclasses.replace(request, wanted=("ingest",)), again.cache).digests("ingest")
    except InputError:
        return False
    return found == ingest.recipe.outside


def _intact_stages(request: Request) -> dict[str, Manifest]:
    """The manifests of the stages to repeat, once every file of the run has been checked."""
    root = request.folder.path
    present = [
        name for name in request.stages if (root / name).exists() and not request.folder.outdated(name)
    ]
    copies = {name: copy for name in present if (copy := request.folder.in_place(name))}
    manifests = {name: copy.manifest for name, copy in copies.items()}
    # A stage that came after the run is absent too, but nothing was made from it.
    expected = {*present, *(read for each in manifests.values() for read in each.recipe.inputs)}
    lost = [name for name in request.stages if name in expected and name not in copies]
    damage = [f"{name}/manifest.json is missing or unreadable" for name in lost]
    for name, copy in copies.items():
        damage += copy.damage(stages.get(name).spare, thorough=True)
    if damage:
        raise GateError(f"{root} is not as its run left it:\n  " + "\n  ".join(damage))
    if "export" not in manifests:
        missing = next(name for name in request.stages if name not in manifests)
        raise InputError(
            f"The run is not finished: {missing} is missing. Finish it with\n  {request.command}"
        )
    return {name: manifest for name, manifest in manifests.items() if name in results.COMPARED}


def _require_release(folder: RunFolder) -> None:
    """The same bits are promised only within a release."""
    for name in results.COMPARED:
        if (copy := folder.in_place(name)) is None:
            continue
        made = copy.manifest
        if made.release != RELEASE or made.recipe.version != stages.get(name).version:
            raise InputError(
                f"{copy.path} was made by {made.release}, with version {made.recipe.version} of its "
                f"algorithm, which {RELEASE} cannot repeat. The run stays valid; install {made.release} to "
                "reproduce it."
            )


def _require_current(request: Request, again: RunFolder, manifests: dict[str, Manifest]) -> None:
    """Finds, without training, what is sure to differ."""
    planner = Planner(request, again.cache)
    plan = planner.plan()
    for name, manifest in manifests.items():
        state = plan[name]
        recipe = state.recipe if isinstance(state, Pending) else state.manifest.recipe
        made, guides = manifest.recipe, stages.get(name).guided_by
        if recipe is None or not (why := "; ".join(recipe.changes_from(made, guides))):
            continue
        if dataclasses.replace(made, options=recipe.options).changes_from(made, guides):
            raise InputError(
                f"The run is not finished: {name} is stale ({why}). Finish it with\n  {request.command}"
            )
        raise GateError(f"Not reproduced: {name} is the first stage that differs, because {why}.")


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


def _rerun(request: Request, again: RunFolder, names: list[str], threads: int, onednn: str | None) -> int:
    values: dict[str, Any] = {**request.options, "preset": request.preset, "threads": threads}
    values |= {"stage": ",".join(names), "workdir": again.path, **_pinned_networks(request)}
    variables = {"TF_ENABLE_ONEDNN_OPTS": onednn} if onednn else {}
    with child.start(values, variables=variables, reproduces=request.folder) as process:
        return process.wait()


def _pinned_networks(request: Request) -> dict[str, str]:
    """The flags that name networks on the hub, with the commits that the run had."""
    teach = request.folder.in_place("teach")
    networks = read_json(teach.path / "summary.json").get("networks", {}).values() if teach else ()
    pinned = {
        x["name"]: f"{x['name'].partition('@')[0]}@{x['revision']}" for x in networks if "revision" in x
    }
    named = ("pretrained", "pretrained_stem") if pinned else ()
    return {flag: ",".join(pinned.get(x, x) for x in listed(request.options[flag])) for flag in named}


def _compare(name: str, manifest: Manifest, first: RunFolder, again: RunFolder, status: int) -> None:
    repeated = Manifest.read(again.path / name)
    if repeated is None:
        raise entry.failure(
            status, f"Not reproduced: the second run stopped before it finished {name}; see above."
        )
    if difference := results.first_difference(name, first.path / name, again.path / name):
        changes = environment.differences(manifest.environment, repeated.environment)
        if not manifest.environment.get("deterministic", True):
            changes.append(f"{name} ran with --deterministic=false")
        cause = (
            f"This may explain it: {'; '.join(changes)}."
            if changes
            else "Versions, threads and CPU are the same."
        )
        raise GateError(f"Not reproduced: {name} is the first stage that differs, in {difference}.\n{cause}")
    say(f"{name}: identical")


if __name__ == "__main__":
    sys.exit(main())
