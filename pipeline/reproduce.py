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

from components.core.console import say
from components.core.errors import GateError, InputError, Unavailable
from components.core.options import Options, option
from components.data.store import Dataset
from pipeline.engine import child, entry, environment, flags, results
from pipeline.engine.folder import RunFolder
from pipeline.engine.manifest import Manifest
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
    request = resolve({"stage": "report", "workdir": options.workdir})
    if (request.folder.path / "ingest/summary.json").exists():
        with contextlib.suppress(ValueError):  # an altered file is named below
            request = request.for_data(Dataset(request.folder.path / "ingest"))
    manifests = _intact_stages(request)
    with _fresh_folder(options.reproduce_into) as again:
        _require_current(request, again, manifests)
        # Thread counts decide the order of sums, so stages that had different ones get a process each.
        for machine, names in itertools.groupby(manifests, lambda name: _machine(manifests[name], options)):
            batch = {name: manifests[name] for name in names}
            status = _rerun(request, again, list(batch), *machine)
            for name, manifest in batch.items():
                _compare(name, manifest, request.folder, again, status)
    print(
        f"Reproduced {request.folder.path}: {', '.join(manifests)} are identical, and every file is intact."
    )


def _intact_stages(request: Request) -> dict[str, Manifest]:
    """The manifests of the stages to repeat, once every file of the run has been checked."""
    root = request.folder.path
    present = [name for name in request.stages if (root / name).exists()]
    reached = request.stages[: request.stages.index(present[-1]) + 1] if present else ()
    manifests, damage = {}, []
    for name in reached:
        if manifest := Manifest.read(root / name):
            manifests[name] = manifest
            damage += manifest.damage(root / name, thorough=True)
        else:
            damage.append(f"{name}/manifest.json is missing or unreadable")
    if damage:
        raise GateError(f"{root} is not as its run left it:\n  " + "\n  ".join(damage))
    if missing := [name for name in request.stages if name in results.COMPARED and name not in manifests]:
        raise InputError(
            f"The run is not finished: {missing[0]} is missing. Finish it with\n  {request.command}"
        )
    return {name: manifest for name, manifest in manifests.items() if name in results.COMPARED}


def _require_current(request: Request, again: RunFolder, manifests: dict[str, Manifest]) -> None:
    """Finds, without training, what is sure to differ."""
    planner = Planner(request, again.cache)
    plan = planner.plan()
    for name, manifest in manifests.items():
        state = plan[name]
        recipe = state.recipe if isinstance(state, Pending) else state.manifest.recipe
        if recipe is None or recipe == manifest.recipe:
            continue
        why = "; ".join(recipe.changes_from(manifest.recipe))
        if recipe.options != manifest.recipe.options:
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
    yield RunFolder(folder)


def _machine(manifest: Manifest, options: ReproduceOptions) -> tuple[int, str | None]:
    return options.threads or manifest.environment["threads"], manifest.environment.get("onednn")


def _rerun(request: Request, again: RunFolder, names: list[str], threads: int, onednn: str | None) -> int:
    values: dict[str, Any] = {**request.options, "preset": request.preset, "threads": threads}
    values |= {"stage": ",".join(names), "workdir": again.path}
    # Timings never repeat, so the network that they led to is taken over and the limit is put out of reach.
    if values["max_latency_ms"] is not None or values["tune_size_from"] or "teach" in request.stages:
        values["tune_size_from"] = request.folder.path / "tune" / "choice.json"
    if values["max_latency_ms"] is not None:
        values["max_latency_ms"] = sys.float_info.max
    variables = {"TF_ENABLE_ONEDNN_OPTS": onednn} if onednn else {}
    if (
        taught := Manifest.read(request.folder.path / "teach")
    ) and Unavailable.MARK in taught.recipe.outside.values():
        # The second run must do without what the first could not download.
        if taught.recipe.outside["pretrained"] == Unavailable.MARK:
            variables |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(again.cache / "hub")}
        else:
            values["pretrained_stem"] = "none"
    with child.start(values, variables=variables) as process:
        return process.wait()


def _compare(name: str, manifest: Manifest, first: RunFolder, again: RunFolder, status: int) -> None:
    repeated = Manifest.read(again.path / name)
    if repeated is None:
        raise entry.failure(
            status, f"Not reproduced: the second run stopped before it finished {name}; see above."
        )
    if difference := results.first_difference(name, first.path / name, again.path / name):
        changes = environment.differences(manifest.environment, repeated.environment)
        cause = (
            f"This may explain it: {'; '.join(changes)}."
            if changes
            else "Versions, threads and CPU are the same."
        )
        raise GateError(f"Not reproduced: {name} is the first stage that differs, in {difference}.\n{cause}")
    say(f"{name}: identical")


if __name__ == "__main__":
    sys.exit(main())
