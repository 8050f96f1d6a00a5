"""The paper's analysis of a search: the distance between the domains, the bound, and the latent space."""

from typing import Any

import numpy as np
import tensorflow as tf
from sklearn.linear_model import LogisticRegression
from sklearn.manifold import TSNE
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from components.core.randomness import generator
from components.data.store import DOMAINS, Dataset, Subset
from components.spaces.cells import bounds
from components.spaces.cells.task import Search
from components.training.search_options import ROTATIONS, BoundOptions
from models.cells.supernet import CellPath
from models.device import called

SAMPLES = 500  # of each domain, as in the supplement's Figure 2
_FEWEST = 10
_CHUNK = 125


def probe_distance(source: np.ndarray, target: np.ndarray) -> float:
    """2(1 - 2 error) of a new linear classifier, scored on features that it was not fitted to."""
    count = min(len(source), len(target))
    features = np.concatenate([source[:count], target[:count]])
    is_target = np.repeat([0, 1], count)
    probe = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=1000))
    error = 1 - cross_val_score(probe, features, is_target, cv=StratifiedKFold(5)).mean()
    return float(np.clip(2 * (1 - 2 * error), 0, 2))


class Analysis:
    """Looks at the most probable path on equally many held-out images of each domain.

    Batch norm takes its statistics from these images, both domains together, so they suit that path.
    """

    def __init__(self, search: Search, data: Dataset) -> None:
        self._search = search
        held_out = {domain: _held_out(search, data, domain) for domain in DOMAINS}
        count = min(SAMPLES, *map(len, held_out.values()))
        self._chunks = max(1, -(-count // _CHUNK))
        self._count = count - count % self._chunks
        self._subsets = {domain: subset[: self._count] for domain, subset in held_out.items()}
        self._forward = called(self._run)

    @property
    def possible(self) -> bool:
        return self._count >= _FEWEST

    def distance(self, path: CellPath | None = None) -> float:
        """Under the weights that the supernet has now."""
        features, _ = self._see(path=path)
        return probe_distance(*features)

    def conclude(self, options: BoundOptions) -> tuple[float, dict[str, Any] | None, dict[str, Any]]:
        """The distance, the bound, and the t-SNE points with their rows."""
        features, predicted = self._see()
        distance = probe_distance(*features)
        tsne = TSNE(
            perplexity=min(30, self._count / 2), max_iter=500, init="random", random_state=self._search.seed
        )
        points = np.split(tsne.fit_transform(np.concatenate(features)).astype(float).round(2), 2)
        latent = {
            domain: {"rows": self._subsets[domain].rows.tolist(), "points": each.tolist()}
            for domain, each in zip(DOMAINS, points, strict=True)
        }
        return distance, self._bound(predicted, distance, options), latent

    def _bound(self, predicted: np.ndarray, distance: float, options: BoundOptions) -> dict[str, Any] | None:
        problem = self._search.problem
        labels = [subset.labels for subset in self._subsets.values()]
        if problem.task != "classes":
            turns = generator(self._search.seed, "search/bound").integers(ROTATIONS, size=self._count)
            predicted, labels = self._see(turns)[1], [turns, turns]
        wrong = {d: (x != y)[y >= 0] for d, x, y in zip(DOMAINS, predicted, labels, strict=True)}
        both = {"source": problem.alpha, "target": 1 - problem.alpha}
        shares = both if problem.method == "adaptnas_c" else {"source": 1.0}
        if problem.method == "target" or not all(len(wrong[d]) for d in shares):
            return None
        parts = [(share, float(wrong[d].mean()), len(wrong[d])) for d, share in shares.items()]
        return bounds.bound(parts, distance, self._count, options.dimension, options.delta)

    def _see(self, turns: np.ndarray | None = None, path: CellPath | None = None) -> list[np.ndarray]:
        """The features and the predicted classes, each by domain and image."""
        path = path or self._search.supernet.most_probable_path()
        gates = tf.ones(path.choices.shape) if path.gates is None else path.gates
        parts = []
        for chunk in np.split(np.arange(self._count), self._chunks):
            own = None if turns is None else turns[chunk]
            images = [self._search.feed.read(subset[chunk], turns=own) for subset in self._subsets.values()]
            outputs = self._forward(tf.constant(np.concatenate(images)), path.choices, gates)
            parts.append([np.split(output.numpy(), 2) for output in outputs])
        return [np.concatenate(each, axis=1) for each in zip(*parts, strict=True)]

    def _run(self, images: tf.Tensor, choices: tf.Tensor, gates: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        features, logits, _ = self._search.supernet.forward(
            self._search.feed.plain(images), CellPath(choices, gates)
        )
        return features, tf.argmax(logits, -1)


def _held_out(search: Search, data: Dataset, domain: str) -> Subset:
    """The validation images, then training images that the weights never step on, each lot shuffled."""
    rng, train = generator(search.seed, f"search/analysis/{domain}"), data.subset(domain, "train")
    if domain in search.problem.weight_half:
        train = train[~np.isin(train.rows, search.problem.weight_half[domain].rows)]
    lots = [lot[rng.permutation(len(lot))] for lot in (data.subset(domain, "validation"), train)]
    return lots[0] + lots[1]
