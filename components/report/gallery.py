"""Images by the class that the model gives them: the surest, and the most doubtful."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from components.quality.metrics import Predictions

_MOST_CLASSES, _EACH = 20, 4


@dataclasses.dataclass(frozen=True)
class Group:
    name: str
    share: float
    surest: list[int]  # positions among the predictions
    doubtful: list[int]


def arrange(predictions: Predictions) -> list[Group]:
    """The commonest answers first."""
    (answers, counts), groups = np.unique(predictions.predicted, return_counts=True), []
    for answer in answers[np.argsort(-counts, kind="stable")[:_MOST_CLASSES]]:
        own = np.flatnonzero(predictions.predicted == answer)
        order = own[np.argsort(-predictions.confidence[own], kind="stable")].tolist()
        cut = min(_EACH, (len(order) + 1) // 2)
        share = len(own) / len(predictions.predicted)
        groups.append(Group(predictions.name(answer), share, order[:cut], order[cut:][-_EACH:]))
    return groups


def positions(groups: Iterable[Group]) -> set[int]:
    return {position for group in groups for position in group.surest + group.doubtful}


def filled(
    groups: Iterable[Group], predictions: Predictions, picture: Callable[[int], tuple[str, str]]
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
        dataclasses.asdict(group)
        | {"surest": list(map(tile, group.surest)), "doubtful": list(map(tile, group.doubtful))}
        for group in groups
    ]
