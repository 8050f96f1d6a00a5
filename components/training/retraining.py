"""Puts together the trainer that the retraining options ask for."""

import pkgutil

import keras
import numpy as np
import tensorflow as tf

from components.adaptation.objective import Objective
from components.adaptation.supervised import Supervised
from components.data.augment import Augmentation
from components.data.store import Dataset, Subset
from components.training.network import Network
from components.training.options import RetrainOptions
from components.training.plan import RetrainPlan
from components.training.trainer import Start, Trainer
from models.genotype import Genotype


class Retraining(Trainer):
    def __init__(
        self,
        genotype: Genotype,
        options: RetrainOptions,
        data: Dataset,
        seed: int,
        strategy: tf.distribute.Strategy,
        dtype: str = "float32",
    ) -> None:
        plan = RetrainPlan.make(options, data)
        feed = Augmentation(
            options.augmentation,
            data.image_size,
            view=data.image_size / data.stored_size,
            flip=data.picks.flip if options.flip is None else options.flip,
            keep_color=data.picks.color_matters,
        )
        network = Network(genotype, plan.spec, feed, dtype)
        super().__init__(network, objectives_for(plan), Start(seed), plan, options, strategy)

    def model(self) -> keras.Model:
        """The model to ship."""
        return self.inference.model()

    def probabilities(self, subset: Subset) -> np.ndarray:
        """What the last `model()` predicts."""
        return self.inference.probabilities(subset)


def objectives_for(plan: RetrainPlan) -> list[Objective]:
    if not plan.adapts:
        return [Supervised(plan)]
    return [Supervised(plan), pkgutil.resolve_name(f"components.adaptation.{plan.way.objective}")(plan)]
