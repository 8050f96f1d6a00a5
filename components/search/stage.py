"""Runs the search and writes the architecture, with what can be said about it."""

import dataclasses
import time

import numpy as np

from components.core import cluster, console
from components.core.files import write_json
from components.core.shared_options import RuntimeOptions, SeedOptions
from components.core.stage import Context, Estimate
from components.data.resized import Resized
from components.data.store import DOMAINS
from components.search import health, latency
from components.search.analysis import Analysis
from components.search.retrained import RetrainedSearch
from components.search.task import Search
from components.training import distribute, estimates, loop
from components.training.options import PrecisionOptions
from components.training.pace import Pace
from components.training.search_options import BoundOptions, SearchOptions
from components.training.stems import Stems
from components.training.student import map_seconds
from models.genotype import candidate_edges

_LEAST_SHARE = 0.6  # of its usual time; with less, tracing would take most of it


def run(context: Context) -> None:
    options, folder = context.settings[SearchOptions], context.folder
    pace = Pace.of(context)
    if pace and context.clocked("skipped.json", lambda: context.allowance.of_usual < _LEAST_SHARE):
        _skip(context)
        return
    with loop.explained_failures(options):
        search = _search(context)
        problem, analysis = search.problem, Analysis(search, search.data)
        stem = str(search.maps.stem) if search.maps else f"{problem.spec.stem} stem"
        if context.chief:
            console.say(f"search: method {problem.method}, task {problem.task}, {stem}")
        # Workers would each time their own.
        if options.latency_weight and cluster.current().size == 1:
            search.latencies[:] = context.clocked("latencies.json", lambda: latency.relative(search))
        history = loop.train(
            search, "search", folder, context.chief, context.settings[RuntimeOptions].checkpoint_seconds, pace
        )
        if not context.chief:
            return
        before = after = derived = bound = None
        if analysis.possible:
            before, derived = analysis.first_distance(), analysis.derived_distance()
            after, bound, latent = analysis.conclude(context.settings[BoundOptions])
            write_json(folder / "latent.json", latent)

    logits, operations = search.supernet.architecture.numpy(), options.operation_names
    normal, reduce = logits.tolist()
    write_json(folder / "architecture.json", {"operations": operations, "normal": normal, "reduce": reduce})
    signs = health.Signs.of(history.curves.lines, problem, options.batch_size)
    warnings = health.warnings(logits, operations, problem.spec) or signs.warnings()
    summary = {
        "method": problem.method,
        "task": problem.task,
        "recipe": options.recipe,
        "relaxation": options.relaxation,
        **({"stem": stem} if search.maps else {}),
        "steps": history.step,
        "seconds": history.seconds,
        "labels": problem.labels,
        "distance": {"before": before, "after": after, "derived": derived},
        "health": dataclasses.asdict(signs),
        "bound": bound,
        "warnings": warnings,
    }
    write_json(folder / "summary.json", summary)
    for warning in warnings:
        console.warn(warning)


def _skip(context: Context) -> None:
    options = context.settings[SearchOptions]
    even = np.zeros((len(candidate_edges(options.nodes)), len(options.operation_names))).tolist()
    architecture = {"operations": options.operation_names, "normal": even, "reduce": even, "searched": False}
    write_json(context.folder / "architecture.json", architecture)
    write_json(
        context.folder / "summary.json", {"steps": 0, "labels": dict.fromkeys(DOMAINS, 0), "warnings": []}
    )
    console.say("search: --max_minutes leaves too little time for one")


def estimate(context: Context) -> Estimate:
    started = time.perf_counter()
    search = _search(context, rehearsal=True)
    # A warm-up step leaves out the architecture's part, which is the cheaper one.
    steps = search.length.steps - 0.4 * search.warmup_steps
    images = sum(
        len(half[name])
        for half in (search.problem.weight_half, search.problem.architecture_half)
        for name in half
    )
    maps = map_seconds(search.feed, images, 4 * steps * search.options.batch_size)
    return estimates.estimate(search, started, steps, further_graphs=1.0, besides=maps)


def _search(context: Context, rehearsal: bool = False) -> Search:
    settings, options, stems = context.settings, context.settings[SearchOptions], Stems.of(context, rehearsal)
    maps = stems.maps(stems.for_search(options.image_size)) if stems and options.stem == "auto" else None
    seed, dtype = settings[SeedOptions].seed, settings[PrecisionOptions].dtype
    data = context.data
    if options.image_size and options.image_size != data.image_size and not maps:
        data = Resized(data, options.image_size, context.cache or context.folder)
    arguments = options, data, seed, distribute.strategy(options.batch_size), dtype, maps
    if options.recipe == "paper":
        return Search(*arguments)
    return RetrainedSearch(*arguments, stems.teacher if stems else None)
