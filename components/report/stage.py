"""Gathers what the other stages wrote into `index.html`."""

from functools import partial
from typing import Any

import numpy as np

from components.assessment import advice, promotion, verdict
from components.assessment.stored import Stored
from components.core.files import read_json, write_json
from components.core.stage import Context
from components.data.store import DOMAINS, SPLITS, Dataset
from components.report import curves, gallery, pictures, scores
from components.report.cells import cell_graph
from components.report.latent import latent_plots
from components.report.page import TEMPLATES, write_page
from components.report.selection import bought, heat_plot

_FEWEST_HELD_OUT = 150


def run(context: Context) -> None:
    inputs, data = context.inputs, context.data
    summaries = {name: read_json(folder / "summary.json") for name, folder in inputs.items()}
    metrics = read_json(inputs["evaluate"] / "metrics.json")
    search, heats = inputs.get("search"), summaries.get("tune", {}).get("heats", [])
    left_out = summaries.get("search", {}).get("left_out")
    if left_out:
        search = None
        del summaries["search"]
    model = read_json(inputs["export"] / "model.json")
    data = data.at(model["preprocessing"]["size"])
    provenance, found = context.provenance, read_json(inputs["evaluate"] / verdict.FILE)
    update = metrics.get("update")
    searched_data = None if context.parent else data  # the search's points are rows of the first version
    temperature = metrics["calibration"]["temperature"]
    shelves, answered = _gallery(Stored(inputs["evaluate"], data, tuple(metrics["classes"]), temperature))
    write_page(
        context.folder / "index.html",
        TEMPLATES / "report.html",
        summaries=summaries,
        warnings=[(name, text) for name, each in summaries.items() for text in each.get("warnings", ())],
        metrics=metrics,
        model=model,
        heats=[(each, heat_plot(each)) for each in heats],
        bought=bought(heats) if search else None,
        left_out=left_out,
        derived=read_json(inputs["derive"] / "genotype.json"),
        provenance=provenance,
        verdict=found,
        update=update and (promotion.headline(update), promotion.figures(update)),
        few_labels=verdict.ENOUGH_LABELS,
        titles=advice.TITLES,
        step=advice.next_step(found, provenance["command"], provenance["options"], context.folder.parent),
        shelves=shelves,
        answered=answered,
        splits={domain: _splits(data, domain) for domain in DOMAINS},
        details={
            domain: scores.details(metrics[domain], partial(pictures.stored_image, data, domain))
            for domain in DOMAINS
        },
        samples={domain: pictures.samples(data, domain) for domain in DOMAINS},
        cells=[
            cell_graph("Normal cell", model["genotype"]["normal"]),
            cell_graph("Reduction cell", model["genotype"]["reduce"]),
        ],
        search_charts=curves.training_charts(search) if search else [],
        operation_charts=curves.operation_charts(search) if search else [],
        latent_plots=latent_plots(search, searched_data) if search and searched_data else [],
        retrain_charts=curves.training_charts(inputs["retrain"]),
    )
    write_json(context.folder / "summary.json", {"warnings": []})


def _gallery(stored: Stored) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Of held-out images, and of training images too where those are few. Also what it rests on."""
    data, splits = stored.data, ["validation", "test"]
    if sum(len(stored.logits("target", split)) for split in splits) < _FEWEST_HELD_OUT:
        splits.append("train")
    parts = [stored.scored("target", split) for split in splits]
    rows = np.concatenate([data.subset("target", x).rows[: len(stored.logits("target", x))] for x in splits])
    predictions, paths = sum(parts[1:], parts[0]), data.paths("target")

    def picture(position: int) -> tuple[str, str]:
        return pictures.stored_image(data, "target", rows[position]), paths[rows[position]]

    basis = {"images": len(rows), "classes": len(predictions.answers()), "held_out": "train" not in splits}
    return gallery.filled(gallery.arrange(predictions), predictions, picture), basis


def _splits(data: Dataset, domain: str) -> dict[str, tuple[int, int]]:
    """For each split, its images and how many of them have a label."""
    subsets = {split: data.scoring_subset(domain, split) for split in SPLITS}
    return {split: (len(subset), len(subset.labeled)) for split, subset in subsets.items()}
