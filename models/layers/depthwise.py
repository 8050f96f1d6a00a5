"""Depthwise convolution, arranged around what oneDNN does well.

Its forward kernel is fast at every size and dilation. Its filter gradient is several times slower beyond 3x3,
and TensorFlow calls both of its gradients without the dilation, which gives wrong numbers and no error. So at
stride 1 the gradients are written as forward convolutions too.
"""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from models import device


def dimensions(x: tf.Tensor) -> list[Any]:
    """The shape as numbers, or as tensors in a function that serves many shapes."""
    return x.shape.as_list() if x.shape.is_fully_defined() else tf.unstack(tf.shape(x), x.shape.rank)


def depthwise_conv(x: tf.Tensor, kernel: tf.Tensor, stride: int, dilation: int) -> tf.Tensor:
    """With symmetric padding. The kernel is [k, k, channels, 1], with k odd."""
    size = kernel.shape[0]
    if stride > 1:
        x = tf.pad(x, [[0, 0], [size // 2] * 2, [size // 2] * 2, [0, 0]])
        return _forward(x, kernel, "VALID", stride=stride)
    if size == 3 and dilation == 1:
        return _forward(x, kernel, "SAME")
    if x.dtype != tf.float32 or device.on_gpu() or not on_onednn():
        return _portable(x, kernel, dilation)

    @tf.custom_gradient
    def convolve(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], Any]]:
        def gradients(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            dx = _forward(dy, tf.reverse(kernel, [0, 1]), "SAME", dilation=dilation)
            return dx, tf.reshape(_kernel_gradient(x, dy, size, dilation), [size, size, -1, 1])

        return _forward(x, kernel, "SAME", dilation=dilation), gradients

    return convolve(x, kernel)


@functools.cache
def on_onednn() -> bool:
    """Whether convolutions run on oneDNN, told by a dilation, which TensorFlow's own kernel refuses."""
    with tf.init_scope():
        try:
            return (
                float(_forward(tf.ones([1, 3, 3, 1]), tf.ones([3, 3, 1, 1]), "SAME", dilation=2)[0, 1, 1, 0])
                == 1
            )
        except tf.errors.OpError:
            return False


def _forward(x: tf.Tensor, kernel: tf.Tensor, padding: str, stride: int = 1, dilation: int = 1) -> tf.Tensor:
    return tf.raw_ops.DepthwiseConv2dNative(
        input=x,
        filter=kernel,
        padding=padding,
        strides=[1, stride, stride, 1],
        dilations=[1, dilation, dilation, 1],
    )


def _portable(x: tf.Tensor, kernel: tf.Tensor, dilation: int) -> tf.Tensor:
    """For any device: a dilated convolution is a plain one on each of the interleaved grids of pixels."""
    if dilation == 1:
        return _forward(x, kernel, "SAME")
    _, height, width, _ = dimensions(x)
    block, margins = [dilation] * 2, [[0, -height % dilation], [0, -width % dilation]]
    return tf.batch_to_space(_forward(tf.space_to_batch(x, block, margins), kernel, "SAME"), block, margins)


def _kernel_gradient(x: tf.Tensor, dy: tf.Tensor, size: int, dilation: int) -> tf.Tensor:
    """Stacks the batch into one tall image, with zero rows between samples, and slides `dy` over it."""
    *_, width, channels = dimensions(x)
    reach = size // 2 * dilation
    gap = [[0, 0], [0, reach], [0, 0], [0, 0]]
    return tf.raw_ops.DepthwiseConv2dNative(
        input=tf.reshape(tf.pad(x, gap), [1, -1, width, channels]),
        filter=tf.reshape(tf.pad(dy, gap), [-1, width, channels, 1]),
        strides=[1, dilation, dilation, 1],
        padding="EXPLICIT",
        explicit_paddings=[0, 0, reach, reach, reach, reach, 0, 0],
    )
