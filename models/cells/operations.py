"""The candidate operations of an edge. A new one is a function and a last row in `OPERATIONS`."""

import dataclasses
from collections.abc import Callable
from functools import partial

from models.layers.vocabulary import Layers, Tensor

NONE = "none"
SKIP = "skip_connect"


def relu_conv_norm(layers: Layers, x: Tensor, channels: int) -> Tensor:
    return layers.norm(layers.conv(layers.relu(x), channels))


def factorized_reduce(layers: Layers, x: Tensor, channels: int) -> Tensor:
    """Halves the map with two 1x1 convolutions, one pixel apart."""
    x = layers.relu(x)
    even = layers.conv(layers.subsample(x), channels // 2)
    odd = layers.conv(layers.subsample(x, odd=True), channels - channels // 2)
    return layers.norm(layers.concat([even, odd]))


def _none(layers: Layers, x: Tensor, stride: int) -> Tensor:
    return (x if stride == 1 else layers.subsample(x)) * 0


def _skip(layers: Layers, x: Tensor, stride: int) -> Tensor:
    return x if stride == 1 else factorized_reduce(layers, x, layers.channels(x))


def _pool(layers: Layers, x: Tensor, stride: int, kind: str) -> Tensor:
    x = layers.pool(x, kind)
    return x if stride == 1 else layers.subsample(x)


def _separable(layers: Layers, x: Tensor, stride: int, kernel: int) -> Tensor:
    x = layers.norm(layers.separable(layers.relu(x), kernel, stride))
    return layers.norm(layers.separable(layers.relu(x), kernel))


def _dilated(layers: Layers, x: Tensor, stride: int, kernel: int) -> Tensor:
    if stride == 1:
        return layers.norm(layers.separable(layers.relu(x), kernel, dilation=2))
    # At stride 2 and dilation 2, only the even pixels are ever read.
    return layers.norm(layers.separable(layers.relu(layers.subsample(x)), kernel))


def _full(layers: Layers, x: Tensor, stride: int) -> Tensor:
    return layers.norm(layers.conv(layers.relu(x), layers.channels(x), 3, stride))


@dataclasses.dataclass(frozen=True)
class Operation:
    """`apply(layers, x, stride)` keeps the channels and divides the map's size by the stride."""

    apply: Callable[[Layers, Tensor, int], Tensor]
    parameter_free: bool = False
    pooling: bool = False

    def in_supernet(self, layers: Layers, x: Tensor, stride: int) -> Tensor:
        """In a search, pooling is normalized like its rivals, so that none wins by its scale.

        It also gets their ReLU, which DARTS's pooling and the final network's do not have.
        """
        if self.pooling:
            return layers.norm(self.apply(layers, layers.relu(x), stride))
        return self.apply(layers, x, stride)


OPERATIONS = {
    NONE: Operation(_none, parameter_free=True),
    "max_pool_3x3": Operation(partial(_pool, kind="max"), parameter_free=True, pooling=True),
    "avg_pool_3x3": Operation(partial(_pool, kind="avg"), parameter_free=True, pooling=True),
    SKIP: Operation(_skip, parameter_free=True),
    "sep_conv_3x3": Operation(partial(_separable, kernel=3)),
    "sep_conv_5x5": Operation(partial(_separable, kernel=5)),
    "dil_conv_3x3": Operation(partial(_dilated, kernel=3)),
    "dil_conv_5x5": Operation(partial(_dilated, kernel=5)),
    "conv_3x3": Operation(_full),
}
# The default of searches and random cells. It stays as it is, so that a new operation changes no stored run.
DARTS_SPACE = tuple(OPERATIONS)[:8]
# Few operations, so that a short search meets each often. On a CPU a full convolution does most for its time.
COMPACT_SPACE = ("max_pool_3x3", SKIP, "sep_conv_3x3", "conv_3x3")
