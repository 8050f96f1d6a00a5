"""Gathers what the other stages wrote into `index.html`."""

import datetime
from functools import partial
from typing import Any

from components.core.files import plain
from components.core.records import Card, Choice, Ingested, Metrics, Searched, Summary, Taught, Trained, Tuned
from components.core.runtime import thread_count
from components.core.shared_options import RuntimeOptions
from components.core.sizes import size_of
from components.core.stage import Context
from components.data.store import DOMAINS, SPLITS, Dataset
from components.quality import advice, promotion, verdict
from components.quality.stored import Stored
from components.report import charts, curves, gallery, pictures, reasons, scores
from components.report.cells import cell_graph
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
    stored, paths = Stored.of(inputs["evaluate"], data), data.paths("target")
    groups, answered = _gallery(stored, paths)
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
        pictures={domain: partial(pictures.stored_image, data, domain) for domain in DOMAINS},
        unfamiliar=[(row, paths[row]) for row in summaries.get("teach", Taught()).unfamiliar],
        summaries=summaries,
        warnings=[(name, text) for name, each in summaries.items() for text in each.warnings],
        metrics=metrics,
        model=model,
        choice=choice,
        frontier_plot=judge and _frontier(choice, judge.name),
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
        details={domain: scores.details(plain(metrics[domain])) for domain in DOMAINS},
        samples={domain: pictures.samples(data, domain) for domain in DOMAINS},
        cells=[cell_graph(title, cells["genotype"][kind]) for kind, title in curves.CELLS if cells],
        search_charts=curves.training_charts(search) if search else [],
        operation_charts=curves.operation_charts(search) if search else [],
        # The search's points are rows of the first version.
        latent_plots=latent_plots(search, data) if search and not context.parent else [],
        retrain_charts=curves.training_charts(inputs["retrain"]),
    )
    Summary().write(context.folder)


def _tradeoff(name: str, facts: dict[str, Any]) -> str:
    tested = facts["count"] and facts["others"]
    chosen = [(facts["false_alarms"] / facts["others"], facts["found"] / facts["count"])] if tested else []
    return charts.tradeoff(
        f"Recall of {name}, on {facts['curve_of']}", facts["curve"], facts["share"], chosen
    )


def _frontier(choice: Choice, judge: str) -> str:
    points = [
        (row.median_ms, row.score or 0, "chosen" if row.id == choice.id else "other rows", row.id)
        for row in choice.frontier
    ]
    colors = {"other rows": "c0", "chosen": "c2"}
    return charts.latency_plot(f"{judge.capitalize()}, against latency", points, colors)


def _gallery(stored: Stored, paths: list[str]) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Of held-out images, and of training images too where those are few. Also what it rests on."""
    shown = stored.scored("target", "validation") + stored.scored("target", "test")
    if few := len(shown.rows) < _FEWEST_HELD_OUT:
        shown += stored.scored("target", "train")
    basis = {"images": len(shown.rows), "classes": len(shown.answers()), "held_out": not few}
    return gallery.arrange(shown, paths), basis


def _splits(data: Dataset, domain: str) -> dict[str, tuple[int, int]]:
    """For each split, its images and how many of them have a label."""
    subsets = {split: data.scoring_subset(domain, split) for split in SPLITS}
    return {split: (len(subset), len(subset.labeled)) for split, subset in subsets.items()}
