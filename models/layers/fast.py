"""`Layers` on TensorFlow's fused kernels, for training.

These layers hold no state. Weights come in as tensors, and batch norm always uses the batch's statistics,
which it hands back; a final model's statistics are measured once, after training.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from models import device
from models.layers.depthwise import depthwise_conv, dimensions
from models.layers.vocabulary import (
    NORM_EPSILON,
    PIXEL_DEVIATION,
    PIXEL_MEAN,
    STANDARDIZE_EPSILON,
    Layers,
    averaging_window,
)


class FastLayers(Layers):
    """Runs a network once.

    Args:
        weights: by the names that `KerasLayers` gave them.
        path_scales: factors of shape [batch, 1, 1, 1] for each `drop_path` in turn; None drops nothing.
        dtype: what `normalize` casts to, and so what the network computes in. Weights stay float32.
    """

    def __init__(
        self,
        weights: Mapping[str, tf.Tensor],
        path_scales: Iterable[tf.Tensor] | None = None,
        dtype: str = "float32",
    ) -> None:
        super().__init__()
        self.moments: dict[str, tuple[tf.Tensor, tf.Tensor]] = {}
        self._weights = weights
        self._path_scales = None if path_scales is None else iter(path_scales)
        self._dtype = dtype
        self._rectified: dict[object, tf.Tensor] = {}

    def normalize(self, images: tf.Tensor, per_image: bool) -> tf.Tensor:
        x = tf.cast(images, tf.float32) / 255
        if not per_image:
            return tf.cast((x - PIXEL_MEAN) / PIXEL_DEVIATION, self._dtype)
        mean, variance = tf.nn.moments(x, [1, 2], keepdims=True)
        x = tf.cast((x - mean) * tf.math.rsqrt(variance + STANDARDIZE_EPSILON), self._dtype)
        return self.concat([x, tf.abs(x)])

    def cast(self, maps: tf.Tensor) -> tf.Tensor:
        return tf.cast(maps, self._dtype)

    def channels(self, x: tf.Tensor) -> Any:
        return x.shape[-1] or tf.shape(x)[-1]

    def relu(self, x: tf.Tensor) -> tf.Tensor:
        # The edges that leave a node share its ReLU, and so the ReLU's gradient.
        if x.ref() not in self._rectified:
            self._rectified[x.ref()] = tf.nn.relu(x)
        return self._rectified[x.ref()]

    def conv(self, x: tf.Tensor, filters: int, kernel: int = 1, stride: int = 1) -> tf.Tensor:
        weight = self._weight(self._name("conv"), "kernel", x.dtype)
        if kernel == 1 and stride == 1:
            return pointwise(x, weight)
        return tf.nn.conv2d(
            tf.pad(x, [[0, 0], [kernel // 2] * 2, [kernel // 2] * 2, [0, 0]]), weight, stride, "VALID"
        )

    def separable(self, x: tf.Tensor, kernel: int, stride: int = 1, dilation: int = 1) -> tf.Tensor:
        name = self._name("separable")
        y = depthwise_conv(x, self._weight(name, "depthwise_kernel", x.dtype), stride, dilation)
        return pointwise(y, self._weight(name, "pointwise_kernel", x.dtype))

    def norm(self, x: tf.Tensor) -> tf.Tensor:
        name, channels, maps = self._name("norm"), self.channels(x), x.shape.rank == 4
        scale = self._weight(name, "gamma", tf.float32) if self._affine else tf.ones([channels])
        offset = self._weight(name, "beta", tf.float32) if self._affine else tf.zeros([channels])
        y, mean, variance, *_ = tf.raw_ops.FusedBatchNormV3(
            x=x if maps else tf.reshape(x, [-1, 1, 1, channels]),
            scale=scale,
            offset=offset,
            mean=[],
            variance=[],
            epsilon=NORM_EPSILON,
        )
        self.moments[name] = mean, variance
        return y if maps else tf.reshape(y, x.shape)

    def pool(self, x: tf.Tensor, kind: str) -> tf.Tensor:
        if kind != "max":
            return tf.nn.avg_pool2d(x, 3, 1, "SAME")
        return max_pool(x)

    def subsample(self, x: tf.Tensor, odd: bool = False) -> tf.Tensor:
        if device.on_gpu():
            return tf.pad(x, [[0, 0], [0, 1], [0, 1], [0, 0]])[:, 1::2, 1::2] if odd else x[:, ::2, ::2]
        # On a CPU, a strided slice takes ten times as long as either of these.
        if not odd:
            return tf.nn.avg_pool2d(x, 1, 2, "VALID")
        corner = tf.tile(tf.constant([0, 0, 0, 1], x.dtype, [2, 2, 1, 1]), [1, 1, self.channels(x), 1])
        return tf.nn.depthwise_conv2d(x, corner, [1, 2, 2, 1], "SAME")

    def average(self, x: tf.Tensor, side: int) -> tf.Tensor:
        return tf.nn.avg_pool2d(x, *averaging_window(x.shape[1:3], side), "VALID")

    def flatten(self, x: tf.Tensor) -> tf.Tensor:
        return tf.reshape(x, [x.shape[0], -1])

    def dense(self, x: tf.Tensor, units: int, bias: bool = True) -> tf.Tensor:
        name = self._name("dense")
        y = tf.matmul(x, self._weight(name, "kernel", x.dtype))
        return tf.nn.bias_add(y, self._weight(name, "bias", x.dtype)) if bias else y

    def drop_path(self, x: tf.Tensor) -> tf.Tensor:
        return x if self._path_scales is None else x * tf.cast(next(self._path_scales), x.dtype)

    def add(self, xs: Sequence[tf.Tensor]) -> tf.Tensor:
        return tf.add_n(list(xs))

    def concat(self, xs: Sequence[tf.Tensor]) -> tf.Tensor:
        return tf.concat(list(xs), axis=-1)

    def _weight(self, layer: str, role: str, dtype: tf.DType) -> tf.Tensor:
        return tf.cast(self._weights[f"{layer}.{role}"], dtype)


def pointwise(x: tf.Tensor, weight: tf.Tensor, transposed: bool = False) -> tf.Tensor:
    """The weight is [1, 1, inputs, outputs] or, if `transposed`, PyTorch's [outputs, inputs, 1, 1]."""
    if device.on_gpu():
        return tf.nn.conv2d(x, tf.transpose(weight, (2, 3, 1, 0)) if transposed else weight, 1, "VALID")
    *pixels, channels = dimensions(x)
    matrix = tf.squeeze(weight, [2, 3] if transposed else [0, 1])
    return tf.reshape(tf.matmul(tf.reshape(x, [-1, channels]), matrix, transpose_b=transposed), [*pixels, -1])


def max_pool(x: tf.Tensor) -> tf.Tensor:
    """3x3, at stride 1. XLA's own gradient is not deterministic. Of equal values, the first gets it."""
    if not device.on_gpu():
        return _max_pool(x)
    x = tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], constant_values=x.dtype.min)
    x = tf.maximum(tf.maximum(x[:, :, :-2], x[:, :, 1:-1]), x[:, :, 2:])
    return tf.maximum(tf.maximum(x[:, :-2], x[:, 1:-1]), x[:, 2:])


@tf.custom_gradient
def _max_pool(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    window = {"ksize": [1, 3, 3, 1], "strides": [1, 1, 1, 1], "padding": "SAME"}

    def gradient(dy: tf.Tensor) -> tf.Tensor:
        # oneDNN takes over the gradient, many times faster, only if the pooling is in the same function.
        pooled = tf.raw_ops.MaxPool(input=x, **window)
        return tf.raw_ops.MaxPoolGrad(orig_input=x, orig_output=pooled, grad=dy, **window)

    return tf.raw_ops.MaxPool(input=x, **window), gradient
