"""Learns the labels that a batch has, whether given or filled in by another objective."""

import tensorflow as tf

from components.training.losses import class_loss
from components.training.objectives.objective import Objective, Tensors
from components.training.options import RetrainOptions
from models.cells.stack import Outputs
from models.layers.vocabulary import Layers


class Supervised(Objective):
    def loss(
        self, layers: Layers, outputs: Outputs, batch: Tensors, common: Tensors, options: RetrainOptions
    ) -> tuple[tf.Tensor, Tensors]:
        labels = batch["wanted"], batch["emphasis"] / options.batch_size, options.label_smoothing
        loss = class_loss(outputs.logits, *labels)
        for logits in (x for x in (outputs.auxiliary_logits, *outputs.exits) if x is not None):
            loss += options.auxiliary_weight * class_loss(logits, *labels)
        return loss, {}
