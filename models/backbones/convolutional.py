"""What convolutional backbones share: four stages, which end at strides 4, 8, 16 and 32."""

import abc
import math

import numpy as np

from models.backbones.backbone import Backbone, loaded
from models.layers import NORM_EPSILON, Tensor

_SMALLEST, _STEP = 32, 16  # px


class Convolutions:
    """Makes layers from PyTorch's tensors."""

    def __init__(self, tensors: dict[str, np.ndarray]) -> None:
        self._tensors = tensors

    def has(self, conv: str) -> bool:
        return f"{conv}.weight" in self._tensors

    def __call__(self, x: Tensor, conv: str, norm: str = "", stride: int = 1, activation: str = "") -> Tensor:
        """Batch norm folds into the kernel, so it keeps its statistics in fine-tuning too."""
        from keras import layers

        tensors = self._tensors
        kernel = tensors[f"{conv}.weight"].transpose(2, 3, 1, 0)
        if norm:
            scale = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + NORM_EPSILON)
            values = [kernel * scale, tensors[f"{norm}.bias"] - tensors[f"{norm}.running_mean"] * scale]
        else:
            values = [kernel, tensors[f"{conv}.bias"]]
        side, padding = len(kernel), "same" if stride == 1 else "valid"
        if stride > 1 and side > 1:
            x = layers.ZeroPadding2D(side // 2)(x)
        if kernel.shape[2] == 1 < x.shape[-1]:
            layer = layers.DepthwiseConv2D(side, stride, padding, depthwise_initializer="zeros")
        else:
            layer = layers.Conv2D(kernel.shape[-1], side, stride, padding, kernel_initializer="zeros")
        x = loaded(layer, conv, values, x)
        return layers.Activation(activation)(x) if activation else x


class Convolutional(Backbone):
    @abc.abstractmethod
    def stage(self, conv: Convolutions, x: Tensor, index: int) -> Tensor: ...

    @abc.abstractmethod
    def stride_at(self, weight: str) -> int | None:
        """Of the map that a weight works on; None for one that is not used."""

    @property
    def depth(self) -> int:
        return 4

    def sizes(self, limit: int) -> list[int]:
        return [*range(_SMALLEST, limit, _STEP), limit]

    def multiply_adds(self, size: int, start: int, stop: int) -> float:
        return sum(
            math.prod(shape) * (size / stride) ** 2
            for name, shape in self.shapes.items()
            if len(shape) == 4 and (stride := self.stride_at(name)) and start <= stage_of(stride) < stop
        )

    def layers(self, x: Tensor, start: int, stop: int, ending: str | None) -> Tensor:
        from keras import layers

        conv = Convolutions(self.tensors())
        for index in range(start, stop):
            x = self.stage(conv, x, index)
        return layers.GlobalAveragePooling2D(keepdims=True)(x) if ending == "pooled" else x


def stage_of(stride: int) -> int:
    return max(0, stride.bit_length() - 3)
