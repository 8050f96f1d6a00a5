"""Pulls the domains' features together, against a discriminator (Ganin and Lempitsky, 2015)."""

import tensorflow as tf

from components.training.losses import domain_loss, share
from components.training.objectives.objective import Objective, Tensors, ramped_strength
from components.training.options import RetrainOptions
from models.cells.stack import Outputs
from models.discriminator import discriminator, reverse_gradient
from models.layers.vocabulary import Layers

REVERSAL = 0.1  # at 1, the reversed gradient wrecks a short training


class Dann(Objective):
    def build(self, layers: Layers, outputs: Outputs) -> None:
        discriminator(layers, outputs.features)

    def schedule(self, options: RetrainOptions, progress: float) -> dict[str, float]:
        return {"reversal": REVERSAL * ramped_strength(options, progress)}

    def loss(
        self, layers: Layers, outputs: Outputs, batch: Tensors, common: Tensors, options: RetrainOptions
    ) -> tuple[tf.Tensor, Tensors]:
        logits = tf.squeeze(discriminator(layers, reverse_gradient(outputs.features, common["reversal"])), 1)
        loss = domain_loss(logits, batch["is_target"], 0.5 / options.batch_size)
        return loss, {"discriminator_accuracy": share((logits > 0) == (batch["is_target"] > 0))}
