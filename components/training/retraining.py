"""Puts together the trainer that the retraining options ask for."""

import pkgutil

import keras
import numpy as np
import tensorflow as tf

from components.adaptation.objective import Objective
from components.adaptation.supervised import Supervised
from components.data.feed import Feed
from components.data.map_feed import MOST_VIEWS
from components.data.maps import Maps
from components.data.store import Dataset, Subset
from components.training.feeds import feed_for
from components.training.network import Network
from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem
from components.training.trainer import Start, Trainer
from models.genotype import Genotype
from models.network import on_stem


class Retraining(Trainer):
    """With `maps`, the network stands on their frozen stem, and `problem.spec` must be one for them."""

    def __init__(
        self,
        genotype: Genotype,
        options: RetrainOptions,
        data: Dataset,
        seed: int,
        strategy: tf.distribute.Strategy,
        dtype: str = "float32",
        problem: RetrainProblem | None = None,
        maps: Maps | None = None,
        most_views: int = MOST_VIEWS,
    ) -> None:
        problem, self.maps = problem or RetrainProblem.make(options, data), maps
        feed: Feed = feed_for(options, data, data.image_size, seed, maps, most_views)
        network = Network(genotype, problem.spec, feed, dtype)
        super().__init__(network, objectives_for(problem), Start(seed), problem, options, strategy)

    def model(self) -> keras.Model:
        """The model to ship, from images to probabilities."""
        model, network = self.inference.model(), self.network
        if self.maps is None:
            return model
        return on_stem(self.maps.stem, network.genotype, network.spec, network.layers.variables)

    def probabilities(self, subset: Subset) -> np.ndarray:
        """What the last `model()` predicts."""
        return self.inference.probabilities(subset)


def objectives_for(problem: RetrainProblem) -> list[Objective]:
    if not problem.adapts:
        return [Supervised(problem)]
    return [
        Supervised(problem),
        pkgutil.resolve_name(f"components.adaptation.{problem.way.objective}")(problem),
    ]
