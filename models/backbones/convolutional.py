"""What convolutional backbones share: four stages, which end at strides 4, 8, 16 and 32."""

import abc
import functools
import math
import re
from collections.abc import Callable, Mapping

import numpy as np

from models.backbones.backbone import Backbone, layers, loaded
from models.layers.vocabulary import NORM_EPSILON, Tensor

_SMALLEST, _STEP = 32, 16  # px
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)[:, None, None]
_LATER_BLOCK = re.compile(r"(blocks\.\d+|layer\d)\.[1-9]\d*")


def folded(tensors: Mapping[str, np.ndarray], conv: str, norm: str) -> list[np.ndarray]:
    """The kernel and the bias of a convolution that has absorbed its batch norm, if it has one."""
    kernel = tensors[f"{conv}.weight"].transpose(2, 3, 1, 0)
    if not norm:
        return [kernel, tensors[f"{conv}.bias"]]
    scale = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + NORM_EPSILON)
    return [kernel * scale, tensors[f"{norm}.bias"] - tensors[f"{norm}.running_mean"] * scale]


class Convolutions:
    """Makes stock Keras layers from PyTorch's tensors."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self._tensors = tensors

    def has(self, conv: str) -> bool:
        return f"{conv}.weight" in self._tensors

    def add(self, block: str, x: Tensor, residual: Tensor) -> Tensor:
        return layers.Add()([x, residual])

    def halved(self, x: Tensor) -> Tensor:
        """By 3x3 max pooling, of a map without negative values."""
        return layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))

    def excited(self, x: Tensor, gate: Callable[[Tensor], Tensor]) -> Tensor:
        """Scales each channel by a `gate` on the map's mean."""
        return layers.Multiply()([x, gate(layers.GlobalAveragePooling2D(keepdims=True)(x))])

    def __call__(self, x: Tensor, conv: str, norm: str = "", stride: int = 1, activation: str = "") -> Tensor:
        kernel, bias = folded(self._tensors, conv, norm)
        side, padding = len(kernel), "same" if stride == 1 else "valid"
        if stride > 1 and side > 1:
            x = layers.ZeroPadding2D(side // 2)(x)
        if kernel.shape[2] == 1 < x.shape[-1]:
            layer = layers.DepthwiseConv2D(side, stride, padding, depthwise_initializer="zeros")
        else:
            layer = layers.Conv2D(kernel.shape[-1], side, stride, padding, kernel_initializer="zeros")
        x = loaded(layer, conv, [kernel, bias], x)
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

    @functools.cached_property
    def optional_blocks(self) -> dict[str, int]:
        """The first block of a group changes the map's shape, and a plain convolution has no shortcut."""
        found = {x[0] for name in self.shapes if (x := _LATER_BLOCK.match(name))}
        own = sorted(name for name in found - set(self.skipped) if f"{name}.conv.weight" not in self.shapes)
        return {name: stage_of(self.stride_at(name) or 0) for name in own}

    def tensors(self, prefix: str = "") -> dict[str, np.ndarray]:
        """A network of gray images gets the gray of ours."""
        tensors = super().tensors(prefix)
        for name in {"conv_stem.weight", "conv1.weight"} & tensors.keys():
            if (channels := tensors[name].shape[1]) not in (1, 3):
                raise ValueError(f"it reads {channels} channels, and images have one or three")
            tensors[name] = tensors[name] * (_LUMA if channels == 1 else np.float32(1))
        return tensors

    def sizes(self, limit: int) -> list[int]:
        return [*range(_SMALLEST, limit, _STEP), limit]

    def multiply_adds(self, size: int, start: int, stop: int) -> float:
        return sum(
            math.prod(shape) * (size / stride) ** 2
            for name, shape in self.shapes.items()
            if len(shape) == 4 and (stride := self.stride_at(name)) and start <= stage_of(stride) < stop
            if not name.startswith(tuple(f"{block}." for block in self.skipped))
        )

    def layers(self, x: Tensor, start: int, stop: int, ending: str | None) -> Tensor:
        conv = Convolutions(self.tensors())
        for index in range(start, stop):
            x = self.stage(conv, x, index)
        return layers.GlobalAveragePooling2D(keepdims=True)(x) if ending == "pooled" else x


def stage_of(stride: int) -> int:
    return max(0, stride.bit_length() - 3)
