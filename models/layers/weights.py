"""Weights packed into one vector, so that an optimizer step or an all-reduce is a few large ops."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf


@dataclasses.dataclass(frozen=True)
class Weight:
    """A trainable tensor. It starts uniform within 1 / sqrt(fan_in), or at `fill` if it has no fan-in."""

    shape: tuple[int, ...]
    fan_in: int = 0
    fill: float = 0.0
    name: str = dataclasses.field(default="", compare=False)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def initial_vector(
    weights: Sequence[Weight], rng: np.random.Generator, copies: tuple[int, ...] = ()
) -> np.ndarray:
    """Starting values, of shape [*copies, total size]."""
    parts = [np.zeros((*copies, 0))]
    for weight in weights:
        shape = (*copies, weight.size)
        parts.append(
            rng.uniform(-1, 1, shape) / weight.fan_in**0.5 if weight.fan_in else np.full(shape, weight.fill)
        )
    return np.concatenate(parts, axis=-1).astype(np.float32)


def unpack(weights: Sequence[Weight], vector: tf.Tensor) -> list[tf.Tensor]:
    parts = tf.split(vector, [weight.size for weight in weights])
    return [
        part if part.shape == weight.shape else tf.reshape(part, weight.shape)
        for part, weight in zip(parts, weights, strict=True)
    ]


def by_name(weights: Sequence[Weight], vector: tf.Tensor) -> dict[str, tf.Tensor]:
    return {weight.name: part for weight, part in zip(weights, unpack(weights, vector), strict=True)}


def overlaid(weights: Sequence[Weight], vector: np.ndarray, values: Mapping[str, np.ndarray]) -> np.ndarray:
    """`vector`, with the weights that `values` names replaced."""
    parts = {name: part.numpy() for name, part in by_name(weights, tf.constant(vector)).items()}
    for name, value in values.items():
        if name not in parts or parts[name].shape != np.shape(value):
            raise ValueError(f"The network has no weight `{name}` of shape {np.shape(value)}.")
        parts[name] = value
    return np.concatenate([np.ravel(part) for part in parts.values()], dtype=np.float32)
