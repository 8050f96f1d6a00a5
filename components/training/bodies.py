"""The part of a backbone that is fine-tuned."""

from collections.abc import Mapping
from typing import Protocol

import keras
import numpy as np
import tensorflow as tf

from models.backbones.convolutional import Convolutional
from models.build import backbone_weights
from models.spec import ModelSpec
from models.unfolded import Unfolded

Moments = dict[str, tuple[tf.Tensor, tf.Tensor]]


class Body(Protocol):
    """Attributes:
    weights: by name, as they start.
    scales: for each weight, the size of those that feed its output. Steps in proportion suit any backbone.
    norms: the channels of each batch norm.
    widths: the channels of each map but the last.
    """

    weights: dict[str, np.ndarray]
    scales: list[np.ndarray]
    norms: dict[str, int]
    widths: list[int]

    def __call__(
        self, weights: Mapping[str, tf.Tensor], x: tf.Tensor, gates: Mapping[str, tf.Tensor]
    ) -> tuple[list[tf.Tensor], Moments]:
        """The maps that a head may read, and batch norm's moments."""

    def for_keras(self, values: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        """The weights of the stock layers."""


class Convolutions:
    def __init__(self, backbone: Convolutional, stages: range, shape: tuple[int, ...], dtype: str) -> None:
        self._backbone, self._stages, self._dtype = backbone, stages, dtype
        self._tensors = backbone.tensors()
        trial = Unfolded(backbone, self._tensors, tf.zeros((2, *shape)), stages)
        self.weights = {name: self._tensors[name] for name in trial.names}
        self.scales = [_size(x, tuple(range(x.ndim > 1, x.ndim))) for x in self.weights.values()]
        self.norms = {name: len(mean) for name, (mean, _) in trial.moments.items()}
        self.widths, self.for_keras = [each.shape[-1] for each in trial.maps[:-1]], trial.for_keras

    def __call__(
        self, weights: Mapping[str, tf.Tensor], x: tf.Tensor, gates: Mapping[str, tf.Tensor]
    ) -> tuple[list[tf.Tensor], Moments]:
        ran = Unfolded(self._backbone, {**self._tensors, **weights}, x, self._stages, gates, self._dtype)
        return ran.maps, ran.moments


class StockLayers:
    """A network without batch norm trains as it ships."""

    def __init__(self, model: keras.Model) -> None:
        self._model, variables = model, backbone_weights(model)
        self._names = {id(variable): name for name, variable in variables.items()}
        self.weights = {name: each.numpy() for name, each in variables.items()}
        self.scales = [_size(x, tuple(range(max(1, x.ndim - 1)))) for x in self.weights.values()]
        self.norms, self.widths = dict[str, int](), list[int]()

    def __call__(
        self, weights: Mapping[str, tf.Tensor], x: tf.Tensor, gates: Mapping[str, tf.Tensor]
    ) -> tuple[list[tf.Tensor], Moments]:
        own = [weights[self._names[id(each)]] for each in self._model.trainable_variables]
        return [self._model.stateless_call(own, [], x)[0]], {}

    def for_keras(self, values: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        return values


def body_of(spec: ModelSpec, tuned: keras.Model, dtype: str) -> Body:
    """`tuned` is the same part in stock layers."""
    if not isinstance(spec.backbone, Convolutional):
        return StockLayers(tuned)
    return Convolutions(spec.backbone, range(spec.trainable_from, spec.cut), tuned.input.shape[1:], dtype)


def _size(value: np.ndarray, inputs: tuple[int, ...]) -> np.ndarray:
    return np.broadcast_to(np.sqrt(np.mean(value**2, inputs, keepdims=True)), value.shape).ravel()
