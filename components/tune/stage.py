"""Chooses the model, then its hyperparameters, and writes both for retraining.

The cheap candidates go first, and the best of those then meets its own variations:

    on backbones    linear probes             then fine-tuned, at a smaller size, or with cells
    from scratch    the cell and its rivals   then, under a budget, at other depths
"""

import dataclasses
import itertools
import math
import time
from pathlib import Path
from typing import Any

from components.core import console
from components.core.errors import InputError
from components.core.files import read_json, write_json
from components.core.stage import Context
from components.data.store import DOMAINS
from components.features.shelf import Shelf
from components.selection.budget import Budget
from components.selection.candidates import Space
from components.selection.rivals import RIVALS
from components.selection.select import Bracket, Selection
from components.training.options import CellOptions, RetrainOptions
from components.training.problem import expected_problem
from components.tune import TuneOptions
from models.genotype import Genotype
from models.operations import SKIP
from models.spec import ModelSpec

_FEWEST_JUDGED = 30
_SMALLEST_ON_A_BACKBONE = 32  # px
_LEAST_SHARE = 0.6  # of its usual time, for the costlier bracket


def run(context: Context) -> None:
    started, tune, options = time.monotonic(), context.settings[TuneOptions], context.settings[RetrainOptions]
    origins = _cells(context)
    selection, genotypes = Selection(context, options, tune.steps, tune.latency_ms, origins), list(origins)
    summary: dict[str, Any] = {"score": None, "trials": [], "best": None, "warnings": []}
    if tune.size_from:
        values = context.clocked("given.json", lambda: _given(context, selection.shelf, genotypes).to_dict())
        spec = ModelSpec.from_dict(values, selection.shelf.backbones)
    elif selection.shelf.teacher and options.stem == "auto":
        spec = _on_a_backbone(context, selection, genotypes) or _from_scratch(context, selection, genotypes)
        if not spec.backbone:
            summary["warnings"].append(
                "No backbone fits the budget, so the model learns from scratch and is far less accurate."
            )
    else:
        spec = _from_scratch(context, selection, genotypes)
    console.say(f"tune: chose {spec}")

    read, tuned = [each["labels"] for each in selection.records], {}
    if tune.trials:
        from components.tune import hyperparameters  # keras-tuner is slow to load

        found = hyperparameters.tune(context, selection.shelf, spec)
        read.append(found.pop("labels"))
        summary |= found | {"warnings": summary["warnings"] + found["warnings"]}
        tuned = found["trials"][found["best"]]["values"]
    if (fewest := min((each["images"] for each in selection.records), default=math.inf)) < _FEWEST_JUDGED:
        summary["warnings"].append(f"Only {fewest} images judged the candidates, so luck had a say.")
    summary["labels"] = {domain: max((each[domain] for each in read), default=0) for domain in DOMAINS}
    write_json(context.folder / "choice.json", {"model": spec.to_dict(), "options": tuned})
    write_json(
        context.folder / "summary.json",
        summary | {"brackets": selection.records, "seconds": time.monotonic() - started},
    )
    for warning in summary["warnings"]:
        console.warn(warning)


def _on_a_backbone(context: Context, selection: Selection, genotypes: list[Genotype]) -> ModelSpec | None:
    if not (leader := selection.probes() or _nearest_the_aim(selection)):
        return None
    space, best = selection.space, leader.winner
    if context.settings[CellOptions].cell_search == "always":
        found = selection.bracket("cells", lambda: _with_cells(space, best, genotypes))
        return found.winner if found else None
    if selection.no_room(leader) or not _affords_more(context):
        return best

    def variations() -> list[ModelSpec]:
        tuned = space.tuned(leader.ranking or [best])
        cells = [] if selection.against_cells(leader) else space.under_cells(best, genotypes)
        # Fine-tuning nearly always gains, though a short trial may not show it, so it is the one to beat.
        first = tuned[0] if tuned[0].frozen == best else best
        return [first, best, *space.resized(best), *tuned, *cells]

    found = selection.bracket("variations", variations, prefer="first")
    return found.winner if found and best in found.ranking else best  # the time may end before it is met


def _with_cells(space: Space, best: ModelSpec, genotypes: list[Genotype]) -> list[ModelSpec]:
    """On the best backbone that leaves them room in the budget, or else as near to an aim as they come."""
    for probe in itertools.chain([best], space.probes()):
        if found := space.under_cells(probe, genotypes):
            return found
    return list(filter(space.budget.without_aim().fits, [space.smallest_with_cells(best, genotypes[0])]))


def _affords_more(context: Context) -> bool:
    return context.clocked("more.json", lambda: context.allowance.of_usual > _LEAST_SHARE)


def _nearest_the_aim(selection: Selection) -> Bracket | None:
    """An aim that nothing meets is no reason to do without a backbone."""
    space = selection.space
    least = [
        ModelSpec.probe(each, space.sizes(each)[0], each.cuts[-1]) for each in space.shelf.backbones.values()
    ]
    gates = space.budget.without_aim()
    return selection.bracket(
        "smallest", lambda: sorted(filter(gates.fits, least), key=lambda x: gates.costs(x).latency_ms)[:1]
    )


def _from_scratch(context: Context, selection: Selection, genotypes: list[Genotype]) -> ModelSpec:
    space, widen = selection.space, context.settings[TuneOptions].race
    leader = selection.bracket("genotypes", lambda: space.from_scratch(genotypes, widen))
    if not leader:  # only a gate refuses; an aim takes what comes nearest
        if not context.reproducing:
            space.budget.without_aim().require(space.smallest(genotypes[0]))
        return space.smallest(genotypes[0])
    best = leader.winner
    if space.budget.limited and _affords_more(context):
        leader = (
            selection.bracket("depths", lambda: [best, *space.other_depths(best, widen)], "first") or leader
        )
    return leader.winner


def _cells(context: Context) -> dict[Genotype, str]:
    """The derived cell and its rivals, each with its origin."""
    derive = context.inputs["derive"]
    found = {Genotype.from_dict(read_json(derive / "genotype.json")): "first"}
    if context.settings[TuneOptions].race and (derive / RIVALS).exists():
        found |= {Genotype.from_dict(each): each["origin"] for each in read_json(derive / RIVALS)}
    return found


def _given(context: Context, shelf: Shelf, genotypes: list[Genotype]) -> ModelSpec:
    file = context.settings[TuneOptions].size_from
    try:
        spec = ModelSpec.from_dict(read_json(Path(file or ""))["model"], shelf.backbones)
        if not (spec.size <= max(shelf.data.sizes) if spec.backbone else spec.size == shelf.data.image_size):
            raise ValueError(f"this run has no images of {spec.size} px")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"--tune_size_from={file} must be a run's tune/choice.json: {error}") from None
    if spec.cells and "search" not in context.provenance["fingerprints"] and len(genotypes) == 1:
        # --genotype stands.
        return dataclasses.replace(spec, cells=dataclasses.replace(spec.cells, genotype=genotypes[0]))
    return spec


def foresee(context: Context) -> None:
    """Refuses a budget that no cell could meet. The smallest learned network is smaller than any backbone."""
    if context.settings[TuneOptions].size_from:
        return
    if "derive" in context.inputs and len(cells := _cells(context)) == 1:
        (genotype,) = cells
    else:
        options = context.provenance["options"]
        nodes = 1 if options["genotype"] else options["search_nodes"]
        genotype = Genotype(((SKIP, 1),) * 2 * nodes, (("max_pool_3x3", 1),) * 2 * nodes)
    console.say("tune: checking the budget on the smallest network")
    frame, shelf = expected_problem(context.settings[RetrainOptions], context.data).spec, Shelf.of(context)
    if context.data.for_pretrained:  # the image size is then only an upper limit
        frame = dataclasses.replace(frame, image_size=min(context.data.image_size, _SMALLEST_ON_A_BACKBONE))
    budget = Budget(context, frame, dataclasses.replace(shelf.cache, most_bytes=0))
    budget.require(Space(shelf, budget, frame).smallest(genotype))
