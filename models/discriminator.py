"""The domain discriminator and the gradient reversal in front of it (Ganin and Lempitsky, 2015)."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from models.layers.vocabulary import Layers, Tensor

HIDDEN_UNITS = 256


def reverse_gradient(x: tf.Tensor, strength: tf.Tensor | float) -> tf.Tensor:
    """The identity, whose gradient is multiplied by `-strength`."""

    @tf.custom_gradient
    def identity(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        return tf.identity(x), lambda dy: -tf.cast(strength, dy.dtype) * dy

    return identity(x)


def discriminator(layers: Layers, features: Tensor) -> Tensor:
    """The logit, of shape [batch, 1], that a sample is from the target."""
    with layers.scope("discriminator"):
        hidden = layers.relu(layers.dense(features, HIDDEN_UNITS))
        return layers.dense(layers.relu(layers.dense(hidden, HIDDEN_UNITS)), 1)


@keras.saving.register_keras_serializable(package="adaptnas")
class GradientReversal(keras.layers.Layer):
    """`reverse_gradient` as a Keras layer. A `strength` given to the call replaces the layer's own."""

    def __init__(self, strength: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.strength = strength

    def call(self, x: tf.Tensor, strength: tf.Tensor | None = None) -> tf.Tensor:
        return reverse_gradient(x, self.strength if strength is None else strength)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "strength": self.strength}
