"""The one shape that every way to learn has."""

import pkgutil
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from components.data.feed import Feed
from components.data.store import Subset
from components.training.losses import reversal_ramp
from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem
from models.cells.stack import Outputs
from models.layers.vocabulary import Layers

Tensors = dict[str, tf.Tensor]


class Objective:
    """A way to learn overrides what it needs. The trainer calls these in the order in which they stand.

    A batch holds `labels` (-1 where unknown), `wanted` (a row of class probabilities, or of zeros),
    `emphasis` (each image's weight) and `is_target`. Both domains' batches must get the same further keys,
    since they share one traced pass.
    """

    variables: Sequence[tf.Variable] = ()  # what it keeps between steps

    def __init__(self, problem: RetrainProblem) -> None:
        """It is made in the strategy's scope."""

    def build(self, layers: Layers, outputs: Outputs) -> None:
        """Adds layers of its own, which are trained and never shipped."""

    def survey(self, images: Subset, probabilities: np.ndarray) -> None:
        """For a way that surveys: what the model of the source alone says of some target images."""

    def schedule(self, options: RetrainOptions, progress: float) -> dict[str, float]:
        """Numbers that a step finds in `common`."""
        return {}

    def feed(self, feed: Feed, batch: Subset, progress: float) -> Feed:
        """The feed that draws this batch's augmentation."""
        return feed

    def read(self, batch: Subset) -> dict[str, np.ndarray]:
        """What else a step needs to know of these images."""
        return {}

    def annotate(
        self, domain: str, batch: Tensors, common: Tensors, predict: Callable[[], tf.Tensor]
    ) -> tuple[Tensors, Tensors]:
        """Changes to a batch before its pass, and metrics. `predict` gives logits of the clean images."""
        return {}, {}

    def loss(
        self, layers: Layers, outputs: Outputs, batch: Tensors, common: Tensors, options: RetrainOptions
    ) -> tuple[tf.Tensor | None, Tensors]:
        """Its term of a pass's loss, and metrics."""
        return None, {}


def adapting(problem: RetrainProblem) -> Objective:
    """The objective of its method. The base class does nothing, and serves where it does not adapt."""
    own = f"components.training.objectives.{problem.method.objective}"
    return (pkgutil.resolve_name(own) if problem.adapts else Objective)(problem)


def ramped_strength(options: RetrainOptions, progress: float) -> float:
    """Rises over the first half of the training, since early guesses are poor."""
    return options.adaptation_strength * reversal_ramp(min(1, 2 * progress), "cosine")


def filled_in(batch: Tensors, guesses: tf.Tensor, emphasis: tf.Tensor) -> Tensors:
    """The changes that give guessed rows of probabilities to the images without a label."""
    known = batch["labels"] >= 0
    return {
        "wanted": tf.where(known[:, None], batch["wanted"], guesses),
        "emphasis": tf.where(known, batch["emphasis"], emphasis),
    }
