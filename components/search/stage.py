"""Runs the search and writes the architecture, with what can be said about it."""

import dataclasses

import numpy as np

from components.core import cluster, console
from components.core.files import write_json
from components.core.shared_options import BudgetOptions, RuntimeOptions, SeedOptions
from components.core.stage import Context
from components.data.resized import Resized
from components.data.store import DOMAINS
from components.features.shelf import Shelf
from components.search import health, latency
from components.search.analysis import Analysis
from components.search.retrained import RetrainedSearch
from components.search.task import Search
from components.selection.candidates import cut_for_cells
from components.selection.select import Selection
from components.training import distribute, loop
from components.training.options import CellOptions, PrecisionOptions, RetrainOptions
from components.training.pace import Pace
from components.training.search_options import LATENCY_WEIGHT, BoundOptions, SearchOptions
from models.genotype import candidate_edges
from models.published import PUBLISHED
from models.spec import Cells, ModelSpec

_LEAST_SECONDS = 90  # with less, tracing would take most of them
_SIZE = 128  # px, on a backbone


def run(context: Context) -> None:
    options, folder, shelf = context.settings[SearchOptions], context.folder, Shelf.of(context)
    base, left_out = _plan(context, shelf)
    if left_out:
        _leave_out(context, left_out)
        return
    pace = Pace.of(context)
    with loop.explained_failures(options):
        search = _search(context, shelf, base)
        problem, analysis = search.problem, Analysis(search, search.data)
        stem = base.backbone_title if base else f"{problem.spec.stem} stem"
        if context.chief:
            console.say(f"search: method {problem.method}, task {problem.task}, {stem}")
        # Workers would each time their own.
        if search.options.latency_weight and cluster.current().size == 1:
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
    moves = options.architecture_rate, search.length.steps - search.warmup_steps
    warnings = health.warnings(logits, operations, problem.spec, *moves) or signs.warnings()
    summary = {
        "method": problem.method,
        "task": problem.task,
        "recipe": options.recipe,
        "relaxation": options.relaxation,
        **({"stem": stem} if base else {}),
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


def _plan(context: Context, shelf: Shelf) -> tuple[ModelSpec | None, str | None]:
    """What to search on, if on a backbone, and why the search is left out, if it is."""
    options, backbones = context.settings[SearchOptions], list(shelf.backbones.values())
    if not backbones or options.stem != "auto" or context.settings[RetrainOptions].stem != "auto":
        return None, None
    # Workers would each time their own candidates.
    found, why = _likely_winner(context) if context.chief else (None, None)
    own = (backbones.index(found.backbone), found.size, found.cut) if found and found.backbone else (0, 0, 0)
    with loop.explained_failures(options):
        index, size, cut, left_out = distribute.from_chief([*own, bool(why)])
    cells = Cells(PUBLISHED["adaptnas"], options.cells, options.channels)  # any cell reads the same features
    base = ModelSpec(size, backbones[index], cut, cut, cells) if size else None
    return base, (why or "the chief says so") if left_out else None


def _likely_winner(context: Context) -> tuple[ModelSpec | None, str | None]:
    """The best probe's backbone, as cells would have it, and what speaks against a search."""
    selection = Selection(context, RetrainOptions())  # so that no --retrain flag voids a search
    if not (leader := selection.probes()) or not (best := leader.winner).backbone:
        return None, None
    most = context.settings[SearchOptions].image_size or min(_SIZE, best.size)
    found = ModelSpec.probe(
        best.backbone, selection.space.sizes(best.backbone, most)[-1], cut_for_cells(best)
    )
    if context.settings[CellOptions].cell_search == "always":
        return found, None
    rushed = context.clocked("rushed.json", lambda: context.allowance.seconds < _LEAST_SECONDS)
    if why := selection.against_cells(leader):
        return found, why
    return found, "--max_minutes leaves too little time for one" if rushed else None


def _leave_out(context: Context, why: str) -> None:
    if not context.chief:
        return
    options = context.settings[SearchOptions]
    even = np.zeros((len(candidate_edges(options.nodes)), len(options.operation_names))).tolist()
    architecture = {"operations": options.operation_names, "normal": even, "reduce": even, "searched": False}
    write_json(context.folder / "architecture.json", architecture)
    summary = {"steps": 0, "left_out": why, "labels": dict.fromkeys(DOMAINS, 0), "warnings": []}
    write_json(context.folder / "summary.json", summary)
    console.say(f"search: left out, since {why}")


def rehearsal(context: Context) -> Search | None:
    """From scratch. A search on a backbone needs its teacher first."""
    return None if context.data.for_pretrained else _search(context, Shelf.of(context), None)


def _search(context: Context, shelf: Shelf, base: ModelSpec | None) -> Search:
    settings, options, data = context.settings, context.settings[SearchOptions], context.data
    if options.latency_weight is None:
        counts = options.recipe == "retraining" and settings[BudgetOptions].max_latency_ms is not None
        options = dataclasses.replace(options, latency_weight=LATENCY_WEIGHT * counts)
    if options.image_size and options.image_size != data.image_size and not base:
        data = Resized(data, options.image_size, context.cache or context.folder)
    seed, dtype = settings[SeedOptions].seed, settings[PrecisionOptions].dtype
    arguments = (
        options,
        data,
        seed,
        distribute.strategy(options.batch_size),
        dtype,
        shelf.features(base) if base else None,
    )
    return Search(*arguments) if options.recipe == "paper" else RetrainedSearch(*arguments, shelf.teacher)
