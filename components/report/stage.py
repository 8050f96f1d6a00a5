"""Gathers what the other stages wrote into `index.html`."""

from components.core.files import read_json, write_json
from components.core.stage import Context, Estimate
from components.data.store import DOMAINS
from components.report import curves, pictures, scores
from components.report.cells import cell_graph
from components.report.latent import latent_plots
from components.report.page import TEMPLATES, write_page
from components.report.race import race_plot


def run(context: Context) -> None:
    inputs, data = context.inputs, context.data
    summaries = {name: read_json(folder / "summary.json") for name, folder in inputs.items()}
    metrics = read_json(inputs["evaluate"] / "metrics.json")
    search, race = inputs.get("search"), summaries.get("tune", {}).get("race")
    model = read_json(inputs["export"] / "model.json")
    data = data.at(model["preprocessing"]["size"])
    write_page(
        context.folder / "index.html",
        TEMPLATES / "report.html",
        summaries=summaries,
        warnings=[(name, text) for name, each in summaries.items() for text in each.get("warnings", ())],
        metrics=metrics,
        model=model,
        race=race,
        race_plot=race_plot(race) if race else None,
        provenance=context.provenance,
        details={domain: scores.details(metrics[domain], data, domain) for domain in DOMAINS},
        samples={domain: pictures.samples(data, domain) for domain in DOMAINS},
        cells=[
            cell_graph("Normal cell", model["genotype"]["normal"]),
            cell_graph("Reduction cell", model["genotype"]["reduce"]),
        ],
        search_charts=curves.training_charts(search) if search else [],
        operation_charts=curves.operation_charts(search) if search else [],
        latent_plots=latent_plots(search, data) if search else [],
        retrain_charts=curves.training_charts(inputs["retrain"]),
    )
    write_json(context.folder / "summary.json", {"warnings": []})


def estimate(context: Context) -> Estimate:
    return Estimate(0.5, note="typical; not timed")
