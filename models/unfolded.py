"""A convolutional backbone as it trains: on TensorFlow's kernels, with the batch's statistics.

Its tensors keep PyTorch's names and layout, so a trained one is stored and built as any pretrained one.
"""

from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf

from models import device
from models.backbones.convolutional import Convolutional, Convolutions, folded
from models.layers.depthwise import depthwise_conv
from models.layers.fast import max_pool, pointwise
from models.layers.vocabulary import NORM_EPSILON, Tensor


def _hard_sigmoid(x: tf.Tensor) -> tf.Tensor:
    return tf.nn.relu6(x + 3) * (1 / 6)


_ACTIVATIONS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "": lambda x: x,
    "relu": tf.nn.relu,
    "sigmoid": tf.sigmoid,
    "silu": tf.nn.silu,
    "hard_sigmoid": _hard_sigmoid,
    "hard_silu": lambda x: x * _hard_sigmoid(x),
}


class Unfolded(Convolutions):
    """One pass. `gates` scale the residuals of the blocks that they name.

    Attributes:
        maps: each stage's output.
        moments: the mean and the variance of each batch norm.
        read: each convolution that ran, with its batch norm.
    """

    def __init__(
        self,
        backbone: Convolutional,
        tensors: Mapping[str, Tensor],
        x: Tensor,
        stages: range,
        gates: Mapping[str, tf.Tensor] | None = None,
        dtype: str = "float32",
    ) -> None:
        super().__init__(tensors)
        self._gates = gates or {}
        self.maps: list[tf.Tensor] = []
        self.moments: dict[str, tuple[tf.Tensor, tf.Tensor]] = {}
        self.read: dict[str, str] = {}
        if not stages.start:
            # By whole rows: a CPU is slow to broadcast along three channels.
            mean, deviation = (np.tile(each, x.shape[2]) for each in backbone.pixel_statistics)
            rows = tf.reshape(tf.cast(x, tf.float32), [-1, len(mean)])
            x = tf.reshape((rows - 255 * mean) * (1 / 255 / deviation), x.shape)
        x = tf.cast(x, dtype)
        for index in stages:
            self.maps.append(x := backbone.stage(self, x, index))

    @property
    def names(self) -> list[str]:
        """Of the weights that it read."""
        own = ((f"{x}.weight", f"{norm or x}.bias", f"{norm or x}.weight") for x, norm in self.read.items())
        return list(dict.fromkeys(name for each in own for name in each))

    def for_keras(self, tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Trained tensors with their statistics, as the weights of the stock layers."""
        values = {conv: folded(tensors, conv, norm) for conv, norm in self.read.items()}
        return {f"backbone.{conv}.{at}": x for conv, own in values.items() for at, x in enumerate(own)}

    def add(self, block: str, x: Tensor, residual: Tensor) -> Tensor:
        return x + (residual * tf.cast(self._gates[block], x.dtype) if block in self._gates else residual)

    def halved(self, x: Tensor) -> Tensor:
        return max_pool(x)[:, ::2, ::2] if device.on_gpu() else super().halved(x)

    def excited(self, x: Tensor, gate: Callable[[Tensor], Tensor]) -> Tensor:
        return x * gate(tf.reduce_mean(x, (1, 2), keepdims=True))

    def __call__(self, x: Tensor, conv: str, norm: str = "", stride: int = 1, activation: str = "") -> Tensor:
        self.read[conv] = norm
        kernel = tf.cast(self._tensors[f"{conv}.weight"], x.dtype)
        _, inputs, side, _ = kernel.shape
        if inputs == 1 < x.shape[-1]:
            x = depthwise_conv(x, tf.transpose(kernel, (2, 3, 0, 1)), stride, 1)
        elif side == 1:  # with a stride and few channels, oneDNN's own gradient corrupts the heap
            x = tf.nn.avg_pool2d(x, 1, stride, "VALID") if stride > 1 else x
            x = pointwise(x, kernel, transposed=True)
        else:
            x = tf.pad(x, [[0, 0], *[[side // 2] * 2] * 2, [0, 0]])
            x = tf.nn.conv2d(x, tf.transpose(kernel, (2, 3, 1, 0)), stride, "VALID")
        if norm:
            return _ACTIVATIONS[activation](self._normalized(x, norm))
        return _ACTIVATIONS[activation](x + tf.cast(self._tensors[f"{conv}.bias"], x.dtype))

    def _normalized(self, x: tf.Tensor, norm: str) -> tf.Tensor:
        scale, offset = self._tensors[f"{norm}.weight"], self._tensors[f"{norm}.bias"]
        x, mean, variance, *_ = tf.raw_ops.FusedBatchNormV3(
            x=x, scale=scale, offset=offset, mean=[], variance=[], epsilon=NORM_EPSILON
        )
        # The kernel hands back the unbiased variance, which is not the one that it divided by.
        count = x.shape[:-1].num_elements()
        self.moments[norm] = mean, variance * (max(1, count - 1) / count)
        return x


def recentered(backbone: Convolutional, images: np.ndarray) -> dict[str, np.ndarray]:
    """Its tensors, changed so that with the statistics of these images it computes what it was trained to.

    Other statistics alone would blow up the channels for things that the images never show.
    """
    tensors = dict(backbone.tensors())

    class Recentering(Unfolded):
        def _normalized(self, x: tf.Tensor, norm: str) -> tf.Tensor:
            mean, variance = (each.numpy() for each in tf.nn.moments(x, (0, 1, 2)))
            scale = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + NORM_EPSILON)
            tensors[f"{norm}.bias"] = tensors[f"{norm}.bias"] + scale * (
                mean - tensors[f"{norm}.running_mean"]
            )
            tensors[f"{norm}.weight"] = scale * np.sqrt(variance + NORM_EPSILON)
            return super()._normalized(x, norm)

    Recentering(backbone, tensors, images, range(backbone.depth))
    return tensors
