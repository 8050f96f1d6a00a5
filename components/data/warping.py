"""Affine changes of a batch, with bilinear interpolation."""

from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from models import device


def warped(x: tf.Tensor, warps: tf.Tensor, shape: Sequence[int], fill: str) -> tf.Tensor:
    """The arguments are those of TensorFlow's op, which XLA lacks and a CPU runs faster than the gathers."""
    if not device.on_gpu():
        return tf.raw_ops.ImageProjectiveTransformV3(
            images=x,
            transforms=warps,
            output_shape=shape,
            fill_value=0.0,
            interpolation="BILINEAR",
            fill_mode=fill,
        )
    (count, height, width, channels), warps = x.shape, warps[:, :, None, None]
    rows, columns = np.indices(shape, np.float32, sparse=True)

    def taps(first: int, length: int) -> Iterator[tuple[tf.Tensor, tf.Tensor]]:
        place = warps[:, first] * columns + warps[:, first + 1] * rows + warps[:, first + 2]
        for near in (tf.floor(place), tf.floor(place) + 1):
            index, weight = tf.cast(near, tf.int32), 1 - tf.abs(place - near)
            if fill == "REFLECT":
                index = tf.minimum(index % (2 * length), (-1 - index) % (2 * length))
            inside = tf.clip_by_value(index, 0, length - 1)
            yield inside, tf.where(inside == index, weight, 0.0) if fill == "CONSTANT" else weight

    pixels = tf.reshape(x, [count, -1, channels])
    return tf.add_n([
        tf.gather(pixels, row * width + column, batch_dims=1) * (down * across)[..., None]
        for row, down in taps(3, height)
        for column, across in taps(0, width)
    ])  # fmt: skip
