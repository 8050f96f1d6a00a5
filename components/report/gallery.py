"""Images by the class that the model gives them: the surest, and the most doubtful."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from components.quality.metrics import Predictions

_MOST_CLASSES, _EACH = 20, 4


def arrange(predictions: Predictions, paths: Sequence[str]) -> list[dict[str, Any]]:
    """The commonest answers first."""
    (answers, counts), groups = np.unique(predictions.predicted, return_counts=True), []
    for answer in answers[np.argsort(-counts, kind="stable")[:_MOST_CLASSES]]:
        own = np.flatnonzero(predictions.predicted == answer)
        order = own[np.argsort(-predictions.confidence[own], kind="stable")]
        cut = min(_EACH, (len(order) + 1) // 2)
        groups.append(
            {
                "name": predictions.name(answer),
                "share": len(own) / len(predictions.predicted),
                "surest": [predictions.about(at, paths) for at in order[:cut]],
                "doubtful": [predictions.about(at, paths) for at in order[cut:][-_EACH:]],
            }
        )
    return groups
