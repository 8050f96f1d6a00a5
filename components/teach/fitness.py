"""Whether a pretrained network knows the data, by cross-validation on the source."""

import dataclasses

import numpy as np
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize

from components.data import probes
from components.data.store import Subset
from components.features.labeling import nearest

MOST_IMAGES = 600
_LEAST_SKILL = 0.25  # of the way from chance to perfect
_MARGIN, _MARGIN_IMAGES = 0.02, 4  # a smaller lead could be luck
_SKILL_WITH_LABELS = 0.5
_BEYOND_DOUBT = 0.95


@dataclasses.dataclass(frozen=True)
class Fitness:
    """Balanced accuracies on the same folds."""

    network: float
    simple: float  # the best linear classifier on edges, colors or both
    chance: float
    images: int

    @property
    def objection(self) -> str | None:
        found = f"its features classify {self.network:.0%} of the source in cross-validation"
        if self.network < min(_BEYOND_DOUBT, self.simple - max(_MARGIN, _MARGIN_IMAGES / self.images)):
            return f"{found}, and plain edges and colors {self.simple:.0%}"
        if self.network < self.chance + _LEAST_SKILL * (1 - self.chance):
            return f"{found}, where chance is {self.chance:.0%}"
        return None

    @property
    def will_do_with_labels(self) -> bool:
        """Target labels mend a teacher's answers and tune a backbone, so plain edges may lead it at first."""
        return self.network >= self.chance + _SKILL_WITH_LABELS * (1 - self.chance)


def measure(sample: Subset, embeddings: np.ndarray) -> Fitness:
    """`sample` is from `probes.sample`. The network is judged by the rule that labels the target."""
    labels, images = sample.labels, probes.thumbnails(sample)
    x = normalize(embeddings.astype(np.float32))
    x, guesses = normalize(x - x.mean(0)), np.empty_like(labels)
    for fit, held in probes.FOLDS.split(x, labels):
        guesses[held] = nearest(x[fit], labels[fit], labels.max() + 1, x[held]).argmax(1)
    edges, colors = probes.edges(images), probes.colors(images)
    simple = (
        cross_val_predict(probes.classifier(strength), features, labels, cv=probes.FOLDS)
        for strength, features in ((0.1, edges), (1, colors), (0.1, np.hstack([edges, colors])))
    )
    return Fitness(
        balanced_accuracy_score(labels, guesses),
        max(balanced_accuracy_score(labels, each) for each in simple),
        1 / len(np.unique(labels)),
        len(labels),
    )
