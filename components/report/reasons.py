"""Why the model answered as it did: heat maps, and the labeled images that it finds most alike."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

from components.data.store import DOMAINS
from components.quality.stored import EXAMPLES, FOLDER, Stored
from components.report import pictures
from export.explain import heat_map, overlaid, squares_for
from export.inference import Inspector

_NEAREST = 2


def of(stored: Stored, model: Path, threads: int | None) -> list[dict[str, Any]]:
    """For the most confident mistakes and the most doubtful answers among the target's held-out images."""
    data = stored.data
    found = stored.scored("target", "test") + stored.scored("target", "validation")
    # The slower the network, the coarser and the fewer the maps.
    each = ((squares := squares_for(model.stat().st_size)) - 1) // 2
    wrong = [at for at in found.mistakes() if found.predicted[at] >= 0][:each]
    doubtful = [at for at in np.argsort(found.confidence, kind="stable") if found.predicted[at] >= 0]
    if not (chosen := list(dict.fromkeys([*wrong, *doubtful[:each]]))):
        return []
    examples, known = _examples(stored)
    network, paths, rows = Inspector(model, threads), data.paths("target"), []
    for at in chosen:
        image = data.everything("target").take([found.rows[at]], data.image_size)[0]
        heat = heat_map(network, image, found.predicted[at], squares)
        features = network.inspect(image[None])[2][0]
        nearest = np.argsort(-(known @ features), kind="stable")[:_NEAREST].tolist() if examples else []
        rows.append(
            {
                **found.about(at, paths),
                "picture": pictures.data_uri(image),
                "heat": pictures.data_uri(overlaid(image, heat)),
                "nearest": [
                    (pictures.stored_image(data, domain, row), data.classes[its_label])
                    for domain, row, its_label in (examples[index] for index in nearest)
                ],
            }
        )
    return rows


def _examples(stored: Stored) -> tuple[list[tuple[str, int, int]], np.ndarray]:
    """Each one's domain, row and label, and their features at unit length."""
    if not (path := stored.stage / FOLDER / EXAMPLES).exists():
        return [], np.zeros(0)
    with np.load(path) as file:
        pairs = {x: zip(file[f"{x}_rows"], file[f"{x}_labels"], strict=True) for x in DOMAINS}
        features = np.concatenate([file[f"{domain}_features"] for domain in DOMAINS], dtype=np.float32)
    return [(domain, *pair) for domain in DOMAINS for pair in pairs[domain]], normalize(features)
