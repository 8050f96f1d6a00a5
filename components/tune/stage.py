"""Makes the table of models, takes one row, and writes it for retraining with its hyperparameters."""

import dataclasses
import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from components import spaces
from components.core.errors import InputError
from components.core.files import Progress, read_json, read_progress
from components.core.records import Choice, Derived, Judged, Row, Tuned
from components.core.shared_options import BudgetOptions
from components.core.sizes import shape_of, side_of, spelled
from components.core.stage import Context
from components.data.store import DOMAINS
from components.features.assets import Assets
from components.selection.budget import Budget
from components.selection.judge import Judge, Marks
from components.spaces.cells import space as cells
from components.training.options import RetrainOptions, TuneOptions
from components.training.problem import RetrainProblem, expected_problem
from components.tune import hyperparameters, table, trials
from models.cells.genotype import Genotype
from models.cells.operations import SKIP
from models.spec import ModelSpec

_SMALLEST_ON_A_BACKBONE = 32  # px


def run(context: Context) -> str:
    started, tune, assets = time.monotonic(), context.settings[TuneOptions], Assets.of(context)
    earlier = context.parent and Choice.read(context.parent["tune"])
    rows, judge = _table(context, assets)
    row = table.chosen(rows, judge, tune.choose)
    spec = ModelSpec.from_dict(row.model, assets.backbones)
    tuned, summary = earlier.options if earlier and earlier.model == row.model else {}, Tuned()
    if tune.trials and not tuned:
        summary = hyperparameters.tune(context, assets, spec)
        tuned = summary.trials[summary.best or 0]["values"]
    expects_backbone = assets.teacher and context.settings[RetrainOptions].stem == "auto"
    if expects_backbone and not (spec.backbone or tune.size_from):
        summary.warnings.append(
            "No backbone fits the budget, so the model learns from scratch and is far less accurate."
        )
    if judge and judge.telling < table.FEWEST_TELLING and not tune.choose:
        summary.warnings.append(
            f"Only {judge.images} images judged the table of models, {judge.telling} of them outside the "
            "commonest class: too few to trust its scores."
        )
    labels = {x: max(summary.labels[x], judge.labels[x] if judge else 0) for x in DOMAINS}
    Choice(row.model, tuned, row.id, rows).write(context.folder)
    replace(summary, judge=judge, labels=labels, seconds=time.monotonic() - started).write(context.folder)
    return f"chose {row.title}"


def _table(context: Context, assets: Assets) -> tuple[list[Row], Judged | None]:
    """The rows that fit, the fastest first, and what judged them."""
    problem = RetrainProblem.make(context.settings[RetrainOptions], assets.data, assets.teacher)
    # Timings and trials outlive a resume, and another --choose or budget.
    costs = Progress(
        context.folder / "costs.json", context.replayed("costs.json") or _before(context, "costs.json")
    )
    budget = Budget(context, problem.spec, costs, context.settings[TuneOptions].latency_ms)
    ids, origins = _candidates(context, assets, budget)
    marks: Mapping[ModelSpec, Marks | None] = dict.fromkeys(ids)
    facts = None
    if len(ids) > 1:
        answers = Progress(context.folder / "answers.json", _before(context, "answers.json"))
        judge = _judge(context, trials.without_guesses(problem))
        marks = trials.marks(context, assets, judge, list(ids), answers)
        facts = judge.summary
    rows = [
        Row(
            ids[spec],
            str(spec),
            spec.to_dict(),
            origin=origins.get(spec.cells.genotype) if spec.cells else None,
            score=own.score if own else None,
            loss=own.loss if own else None,
            **dataclasses.asdict(budget.costs(spec)),
        )
        for spec, own in marks.items()
    ]
    return sorted(rows, key=lambda row: row.median_ms), facts


def _judge(context: Context, problem: RetrainProblem) -> Judge:
    """In an update, more labels may hold out images that the supernet has learned."""
    judge, search = Judge.make(problem, context.data, context.scratch), context.inputs.get("search")
    if not (search and (search / spaces.LEARNED).exists()):
        return judge
    new = ~np.isin(context.data.ids(judge.images.domain)[judge.images.rows], np.load(search / spaces.LEARNED))
    return judge[new] if new.any() else judge


def _candidates(
    context: Context, assets: Assets, budget: Budget
) -> tuple[dict[ModelSpec, str], dict[Genotype, str]]:
    """Each with its id, which no budget changes, and where each cell comes from."""
    tune, genotypes = context.settings[TuneOptions], _genotypes(context.inputs["derive"])
    origins = {Genotype.from_dict(each): each["origin"] for each in genotypes if "normal" in each}
    if tune.size_from:
        return {_given(context, assets, list(origins)): "1"}, origins
    space = spaces.holding(context, assets, genotypes)
    specs = space.candidates(genotypes)
    fitting = {spec: str(at) for at, spec in enumerate(specs, 1) if budget.fits(spec)}
    return fitting or {_shrunk(context, space, budget, specs): "0"}, origins


def _shrunk(context: Context, space: spaces.Space, budget: Budget, specs: Sequence[ModelSpec]) -> ModelSpec:
    """Only a gate refuses; an aim takes what comes nearest."""
    gates = budget.without_aim()
    for ladder in space.ladders(min(specs, key=lambda spec: budget.costs(spec).median_ms)):
        if found := budget.largest(ladder) or gates.largest(ladder[:1]):
            return found
    if not context.reproducing:
        gates.require(ladder[0])
    return ladder[0]


def _genotypes(derive: Path) -> list[spaces.Found]:
    """A chain in the first place stands for a search that was left out."""
    first, origin = read_json(derive / "genotype.json"), Derived.read(derive).origin
    rivals = read_progress(derive / spaces.RIVALS) or []
    return [first | {"origin": origin}, *rivals] if first and origin != "chain" else []


def _before(context: Context, name: str) -> Path | None:
    return context.previous and context.previous / name


def _given(context: Context, assets: Assets, genotypes: Sequence[Genotype]) -> ModelSpec:
    try:
        spec = ModelSpec.from_dict(json.loads(context.outside["tune_size_from"]), assets.backbones)
        fits = all(map(int.__le__, shape_of(spec.size), shape_of(assets.data.sizes[-1])))
        if not (fits if spec.backbone else spec.size == assets.data.image_size):
            raise ValueError(f"this run has no images of {spelled(spec.size)} px")
    except (ValueError, KeyError, TypeError) as error:
        file = context.settings[TuneOptions].size_from
        raise InputError(f"--tune_size_from={file} must be a run's tune/choice.json: {error}") from None
    if spec.cells and "search" not in context.inputs and len(genotypes) == 1:  # --genotype stands
        return dataclasses.replace(spec, cells=dataclasses.replace(spec.cells, genotype=genotypes[0]))
    return spec


def check_table(context: Context) -> None:
    """Refuses an id that the table lacks, and a budget that not even the smallest learned network meets."""
    tune, assets = context.settings[TuneOptions], Assets.of(context)
    frame = expected_problem(context.settings[RetrainOptions], context.data).spec
    if tune.choose and "derive" in context.inputs and (assets.teacher or not context.data.for_pretrained):
        file = _before(context, "costs.json")
        frame = RetrainProblem.make(context.settings[RetrainOptions], assets.data, assets.teacher).spec
        budget = Budget(context, frame, (file and read_progress(file)) or {}, tune.latency_ms)
        table.require(list(_candidates(context, assets, budget)[0].values()), tune.choose)
    if tune.size_from or not context.settings[BudgetOptions].limited:
        return
    derived = _genotypes(context.inputs["derive"]) if "derive" in context.inputs else []
    if len(derived) == 1 and "normal" in derived[0]:
        genotype = Genotype.from_dict(derived[0])
    else:
        options = context.settings.flags
        nodes = 1 if options["genotype"] else options["search_nodes"]
        genotype = Genotype(((SKIP, 1),) * 2 * nodes, (("max_pool_3x3", 1),) * 2 * nodes)
    if context.data.for_pretrained:  # the image size is then only an upper limit
        frame = dataclasses.replace(
            frame, image_size=min(frame.image_size, _SMALLEST_ON_A_BACKBONE, key=side_of)
        )
    Budget(context, frame, {}).require(cells.Space(context, assets).from_scratch(genotype)[0])
