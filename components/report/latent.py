"""The t-SNE of a search's features, as three plots on one scale."""

from pathlib import Path

import numpy as np
from markupsafe import Markup

from components.core.files import read_json
from components.data.store import DOMAINS, NO_LABEL, SPLITS, Dataset
from components.report.charts import COLORS, scatter


def latent_plots(search: Path, data: Dataset) -> list[Markup]:
    """Both domains together, then each by class. Empty without a sound `latent.json`."""
    try:
        latent = read_json(search / "latent.json")
    except (FileNotFoundError, ValueError):
        return []
    points = {domain: np.reshape(latent[domain]["points"], (-1, 2)) for domain in DOMAINS}
    frame = np.concatenate(list(points.values())).tolist()
    by_domain = {domain: each.tolist() for domain, each in points.items()}
    plots = [scatter("Both domains", by_domain, frame, {"source": "c0", "target": "c1"})]
    for domain in DOMAINS:
        subsets = (data.scoring_subset(domain, split) for split in SPLITS)
        known = {row: label for each in subsets for row, label in zip(each.rows, each.labels, strict=True)}
        labels = [known.get(row, NO_LABEL) for row in latent[domain]["rows"]]
        # Colors follow the classes' order, so a class that both domains have looks the same in both.
        crowded = len(data.classes) > COLORS and data.classes_differ
        own = data.classes_of(domain) if crowded else data.classes
        colors = {name: f"c{index}" for index, name in enumerate(own[:COLORS])}
        groups: dict[str, list[list[float]]] = {name: [] for name in colors}
        for label, point in zip(labels, by_domain[domain], strict=True):
            name = "(no label)" if label == NO_LABEL else data.classes[label]
            name = name if name in colors or label == NO_LABEL else "(other classes)"
            groups.setdefault(name, []).append(point)
        plots.append(
            scatter(f"{domain.title()}, by class", groups, frame, dict.fromkeys(groups, "gray") | colors)
        )
    return plots
