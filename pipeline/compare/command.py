"""Runs AdaptNAS beside its baselines, at one retraining budget and on one test set, over several seeds.

  python -m pipeline.compare --source=catalog/ --target=field/ --seeds=3

It writes comparison.json and comparison.html. The same command resumes, and retries the runs that failed.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from components.core import runtime
from components.core.console import say, show, warn
from components.core.errors import InputError
from components.core.files import write_json
from components.core.options import Options, each_of, option
from components.core.text import command
from components.data.store import DOMAINS, Dataset
from pipeline.compare import page
from pipeline.compare.arms import ARMS, flags_for, matched, suited
from pipeline.compare.jobs import Jobs
from pipeline.engine import entry, environment, flags, migrate, stages
from pipeline.engine.driver import check
from pipeline.engine.folder import RunFolder, locked
from pipeline.engine.plan import Plan
from pipeline.engine.request import PresetOptions, Request, pair_name, resolve
from pipeline.presets import default_presets

Arms = dict[str, list[Request]]


class CompareOptions(Options):
    """What to compare, and where."""

    prefix = "compare_"

    arms: str | None = option(
        None, f"A comma list from {', '.join(ARMS)}. By default all that suit the data.", main=True
    )
    seeds: int = option(
        3, "Runs of each arm, with seeds that count up from --seed.", flag="seeds", low=1, high=100, main=True
    )
    jobs: int = option(
        1, "Runs at a time. They divide the cores, unless --threads is given.", low=1, high=256, main=True
    )
    workdir: str | None = option(
        None,
        "The comparison's folder; by default `runs/<source>-to-<target>-comparison`.",
        flag="workdir",
        main=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if unknown := [name for name in self.chosen if name not in ARMS]:
            raise InputError(
                f"--compare_arms must be a comma list from {', '.join(ARMS)}; got {unknown[0]!r}."
            )

    @property
    def chosen(self) -> list[str]:
        return [name.strip() for name in self.arms.split(",")] if self.arms else []


def sections() -> flags.Sections:
    return {"compare": [CompareOptions, PresetOptions], **stages.option_sections()}


@entry.command
def main(argv: list[str] | None = None) -> None:
    given = flags.parse(argv, sections(), __doc__, default_presets())
    typed = command("compare", *flags.arguments(given))
    options, base = CompareOptions.from_flags(given), resolve(given)
    if base.options["search_method"] in ("source", "target"):
        raise InputError(
            "The arms `source` and `target` set that --search_method. Pick them with --compare_arms."
        )
    if base.options.get("max_minutes") is not None:
        raise InputError("Arms must train for equal steps, so --max_minutes cannot size them. Set the steps.")
    check(base, {})
    from pipeline.compare.findings import findings  # slow to import

    root = base.folder.path if options.workdir else Path("runs", f"{pair_name(base.options)}-comparison")
    if options.jobs > 1 and base.runtime.threads is None:
        given["threads"] = max(1, runtime.thread_count(base.runtime) // options.jobs)

    with locked(root):
        jobs = Jobs(root, options.jobs)
        for path in filter(Path.is_dir, root.iterdir()):
            migrate.upgrade(RunFolder(path))
        shared = resolve({**given, "workdir": str(root / "data")})
        data = _ingest(shared, jobs)
        arms = _arms(options, given, shared, data)
        say(f"Comparing {', '.join(arms)}: {len(_runs(arms))} runs in {root}")
        for stage in ("teach", "search"):
            _once(stage, _runs(arms), jobs)
        if "adaptnas" in arms:
            jobs.run(arms["adaptnas"], "export")
            arms = {
                name: _matched(name, requests, arms["adaptnas"], jobs, data)
                for name, requests in arms.items()
            }
        jobs.run(_runs(arms), "export")
        comparison = {
            "format": 2,
            "command": typed,
            **{domain: " + ".join(each_of(base.options[domain])) for domain in DOMAINS},
            "seeds": [request.options["seed"] for request in next(iter(arms.values()))],
            "jobs": options.jobs,
            "environment": environment.describe(shared.runtime),
            **findings(arms, jobs.failures, data),
        }
        write_json(root / "comparison.json", comparison)
        page.write(root / "comparison.html", comparison, data)
    show(f"{page.text(comparison)}\nPage: {root / 'comparison.html'}")
    if jobs.failures:
        names = ", ".join(path.name for path in jobs.failures)
        statuses = {failure.status for failure in jobs.failures.values()}
        message = f"These runs failed: {names}. See {root / 'logs'}; the same command tries them again."
        raise entry.failure(statuses.pop() if len(statuses) == 1 else 1, message)


def _ingest(request: Request, jobs: Jobs) -> Dataset:
    jobs.run([request], "ingest")
    if failure := jobs.failures.get(request.folder.path):
        raise failure
    data = Dataset(request.folder.path / "ingest")
    for text in data.summary.warnings:
        warn(text)
    return data


def _arms(options: CompareOptions, given: Mapping[str, Any], base: Request, data: Dataset) -> Arms:
    """Each arm's runs. An arm with AdaptNAS's options gets its folders."""
    names = options.chosen or suited(base.options, data)
    varies_weights = any(ARMS[name].group == "weights" for name in names)
    if varies_weights and "adaptnas" in names and not base.options["genotype"]:
        names.append("default")  # the same runs, as the measure of the other weights
    if data.for_pretrained and any(ARMS[name].group == "cells" for name in names):
        given = {"cell_search": "always", **given}  # or every arm could end in the same linear head
    seeds = range(base.options["seed"], base.options["seed"] + options.seeds)
    arms: Arms = {}
    ingested: Plan = {name: result for name in ["ingest"] if (result := base.folder.in_place(name))}
    for name in (name for name in ARMS if name in names):
        values = {**given, **flags_for(name, base.options, data)}
        folder = base.folder.path.with_name
        requests = [
            resolve({**values, "seed": seed, "workdir": str(folder(f"{name}-seed{seed}"))}, like=base)
            for seed in seeds
        ]
        requests = [request.for_data(data) for request in requests]
        try:
            check(requests[0], ingested, base.folder.stages_cache)
        except InputError as error:
            if options.chosen or not arms:
                raise InputError(f"The arm `{name}` cannot run: {error}") from None
            warn(f"the arm `{name}` is left out: {error}")
            continue
        # Only AdaptNAS's runs stay as they are here; `_matched` changes the other cell arms'.
        same = "adaptnas" in arms and arms["adaptnas"][0].options == requests[0].options
        arms[name] = arms["adaptnas"] if same else requests
    return arms


def _runs(arms: Arms) -> list[Request]:
    return list({request.folder: request for requests in arms.values() for request in requests}.values())


def _matched(
    name: str, requests: list[Request], references: list[Request], jobs: Jobs, data: Dataset
) -> list[Request]:
    """An arm's runs, each matched to AdaptNAS's of the same seed, unless that failed."""

    def like(request: Request, reference: Request) -> Request:
        if request.folder == reference.folder or reference.folder.path in jobs.failures:
            return request
        values = request.saved.flags | matched(name, reference.folder.path, request.options)
        values |= {"preset": request.saved.preset, "workdir": str(request.folder.path)}
        return resolve(values, like=request).for_data(data)

    return list(map(like, requests, references))


def _once(stage: str, runs: Sequence[Request], jobs: Jobs) -> None:
    """Runs each distinct form of a stage once, for the runs that share it to borrow."""
    sharing: dict[str, list[Request]] = {}
    for run in runs:
        if stage in run.stages:
            sharing.setdefault(run.recipe(stage, {}, {}).fingerprint, []).append(run)
    jobs.run((first for first, *_ in sharing.values()), stage)
    for first, *others in sharing.values():
        if failure := jobs.failures.get(first.folder.path):
            jobs.failures.update({other.folder.path: failure for other in others})
