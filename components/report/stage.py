"""Gathers what the other stages wrote into `index.html`."""

import datetime
from functools import partial
from typing import Any

import numpy as np

from components.core.files import plain
from components.core.records import Card, Choice, Ingested, Metrics, Searched, Summary, Taught, Trained, Tuned
from components.core.runtime import thread_count
from components.core.shared_options import RuntimeOptions
from components.core.sizes import size_of
from components.core.stage import Context
from components.data.store import DOMAINS, SPLITS, Dataset
from components.quality import advice, promotion, verdict
from components.quality.stored import Stored
from components.report import curves, frontier, gallery, pictures, reasons, scores
from components.report.cells import cell_graph
from components.report.charts import tradeoff
from components.report.latent import latent_plots
from components.report.page import TEMPLATES, write_page

_FEWEST_HELD_OUT = 150
_SUMMARIES: dict[str, type[Summary]] = {
    "ingest": Ingested,
    "teach": Taught,
    "search": Searched,
    "tune": Tuned,
    "retrain": Trained,
}


def run(context: Context) -> None:
    inputs, data = context.inputs, context.data
    summaries: dict[str, Any] = {name: _SUMMARIES.get(name, Summary).read(x) for name, x in inputs.items()}
    metrics, found = Metrics.read(inputs["evaluate"]), verdict.read(inputs["evaluate"])
    choice, judge = Choice.read(inputs["tune"]), summaries["tune"].judge
    search = inputs["search"] if "search" in inputs and summaries["search"].steps else None
    model = Card.read(inputs["export"])
    data = data.at(size_of(model.preprocessing["size"]))
    provenance, update = context.provenance, metrics.update
    searched_data = None if context.parent else data  # the search's points are rows of the first version
    stored = Stored.of(inputs["evaluate"], data)
    groups, answered = _gallery(stored)
    cells = summaries["retrain"].model["cells"]
    write_page(
        context.folder / "index.html",
        TEMPLATES / "report.html",
        today=datetime.date.today(),
        version=context.version,
        tradeoffs=[_tradeoff(name, each) for name, each in metrics.required.items() if each["curve"]],
        reasons=reasons.of(
            stored, inputs["export"] / "model.onnx", thread_count(context.settings[RuntimeOptions])
        ),
        unfamiliar=[
            (pictures.stored_image(data, "target", row), paths[row])
            for paths in [data.paths("target")]
            for row in summaries.get("teach", Taught()).unfamiliar
        ],
        summaries=summaries,
        warnings=[(name, text) for name, each in summaries.items() for text in each.warnings],
        metrics=metrics,
        model=model,
        choice=choice,
        frontier_plot=judge and frontier.plot(choice, judge.name),
        search=search and summaries["search"],
        provenance=provenance,
        verdict=found,
        update=update and (promotion.headline(update), promotion.figures(update)),
        baseline=list(map(promotion.against, promotion.paired(metrics.baseline))),
        titles=advice.TITLES,
        step=advice.next_step(found, data, provenance["command"], context.folder.parent),
        groups=groups,
        answered=answered,
        splits={domain: _splits(data, domain) for domain in DOMAINS},
        details={
            domain: scores.details(plain(metrics[domain]), partial(pictures.stored_image, data, domain))
            for domain in DOMAINS
        },
        samples={domain: pictures.samples(data, domain) for domain in DOMAINS},
        cells=[cell_graph(title, cells["genotype"][kind]) for kind, title in curves.CELLS if cells],
        search_charts=curves.training_charts(search) if search else [],
        operation_charts=curves.operation_charts(search) if search else [],
        latent_plots=latent_plots(search, searched_data) if search and searched_data else [],
        retrain_charts=curves.training_charts(inputs["retrain"]),
    )
    Summary().write(context.folder)


def _tradeoff(name: str, facts: dict[str, Any]) -> str:
    tested = facts["count"] and facts["others"]
    chosen = [(facts["false_alarms"] / facts["others"], facts["found"] / facts["count"])] if tested else []
    return tradeoff(f"Recall of {name}, on {facts['curve_of']}", facts["curve"], facts["share"], chosen)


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
