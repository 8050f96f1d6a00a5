"""Images by the class that the model gives them: the surest, and the most doubtful."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from components.assessment.metrics import Predictions

_MOST_CLASSES, _EACH = 20, 4


@dataclasses.dataclass(frozen=True)
class Shelf:
    name: str
    share: float
    surest: list[int]  # positions among the predictions
    doubtful: list[int]


def arrange(predictions: Predictions) -> list[Shelf]:
    """The commonest answers first."""
    (answers, counts), shelves = np.unique(predictions.predicted, return_counts=True), []
    for answer in answers[np.argsort(-counts, kind="stable")[:_MOST_CLASSES]]:
        own = np.flatnonzero(predictions.predicted == answer)
        order = own[np.argsort(-predictions.confidence[own], kind="stable")].tolist()
        cut = min(_EACH, (len(order) + 1) // 2)
        share = len(own) / len(predictions.predicted)
        shelves.append(Shelf(predictions.name(answer), share, order[:cut], order[cut:][-_EACH:]))
    return shelves


def positions(shelves: Iterable[Shelf]) -> set[int]:
    return {position for shelf in shelves for position in shelf.surest + shelf.doubtful}


def filled(
    shelves: Iterable[Shelf], predictions: Predictions, picture: Callable[[int], tuple[str, str]]
) -> list[dict[str, Any]]:
    """For the template. `picture` gives an image's data URI and its path."""

    def tile(position: int) -> dict[str, Any]:
        (uri, path), label = picture(position), predictions.labels[position]
        wrong = predictions.scored[position] and not predictions.right[position]
        probability = float(predictions.confidence[position])
        return {
            "uri": uri,
            "path": path,
            "probability": probability,
            "label": wrong and predictions.name(label),
        }

    return [
        dataclasses.asdict(shelf)
        | {"surest": list(map(tile, shelf.surest)), "doubtful": list(map(tile, shelf.doubtful))}
        for shelf in shelves
    ]
