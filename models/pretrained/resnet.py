"""ResNets (He et al., 2016), as timm and transformers store them."""

import itertools
import re

import numpy as np
from keras import layers

from models.layers import NORM_EPSILON, Tensor
from models.pretrained.frozen import frozen
from models.pretrained.network import Stem

_PARTS = {"convolution": ("conv", 0), "normalization": ("bn", 1)}


def build(x: Tensor, stem: Stem) -> Tensor:
    tensors = {_timm_name(name): value for name, value in stem.network.tensors().items()}

    def conv_norm(x: Tensor, conv: str, norm: str, stride: int = 1) -> Tensor:
        """One convolution, since a frozen batch norm folds into it."""
        kernel = tensors[f"{conv}.weight"].transpose(2, 3, 1, 0)
        scale = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + NORM_EPSILON)
        bias = tensors[f"{norm}.bias"] - tensors[f"{norm}.running_mean"] * scale
        side, padding = len(kernel), "same" if stride == 1 else "valid"
        if stride > 1 and side > 1:
            x = layers.ZeroPadding2D(side // 2)(x)
        layer = layers.Conv2D(len(bias), side, stride, padding, kernel_initializer="zeros")
        return frozen(layer, [kernel * scale, bias], x)

    def block(x: Tensor, name: str, stride: int) -> Tensor:
        count = 3 if f"{name}.conv3.weight" in tensors else 2
        y = x
        for index in range(1, count + 1):
            y = conv_norm(y, f"{name}.conv{index}", f"{name}.bn{index}", stride if index == count - 1 else 1)
            y = layers.ReLU()(y) if index < count else y
        if f"{name}.downsample.0.weight" in tensors:
            x = conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return layers.ReLU()(layers.Add()([x, y]))

    x = layers.ReLU()(conv_norm(x, "conv1", "bn1", 2))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for stage in range(1, stem.cut + 1):
        x = block(x, f"layer{stage}.0", 1 if stage == 1 else 2)
        names = (f"layer{stage}.{index}" for index in itertools.count(1))
        for name in itertools.takewhile(lambda name: f"{name}.conv1.weight" in tensors, names):
            x = block(x, name, 1)
    return layers.GlobalAveragePooling2D(keepdims=True)(x) if stem.pooled else x


def _timm_name(name: str) -> str:
    """transformers names the same tensors otherwise."""
    if found := re.fullmatch(r"embedder\.embedder\.(\w+)\.(\w+)", name):
        return f"{_PARTS[found[1]][0]}1.{found[2]}"
    if found := re.fullmatch(
        r"encoder\.stages\.(\d)\.layers\.(\d+)\.(?:shortcut|layer\.(\d))\.(\w+)\.(\w+)", name
    ):
        stage, block, position, part, tensor = found.groups()
        word, index = _PARTS[part]
        inner = f"downsample.{index}" if position is None else f"{word}{int(position) + 1}"
        return f"layer{int(stage) + 1}.{block}.{inner}.{tensor}"
    return name
