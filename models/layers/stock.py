"""`Layers` as stock Keras layers, so that a saved model loads without this package."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import keras

from models.layers.vocabulary import (
    NORM_EPSILON,
    PIXEL_DEVIATION,
    PIXEL_MEAN,
    STANDARDIZE_EPSILON,
    Layers,
    Tensor,
    averaging_window,
)
from models.layers.weights import Weight

_STATISTICS = {"moving_mean": "running_mean", "moving_variance": "running_var"}  # as PyTorch names them


@contextlib.contextmanager
def channels_last() -> Iterator[None]:
    """Whatever the keras.json of a notebook says."""
    before = keras.config.image_data_format()
    keras.config.set_image_data_format("channels_last")
    try:
        yield
    finally:
        keras.config.set_image_data_format(before)


class KerasLayers(Layers):
    """Builds on symbolic tensors and notes each trainable weight, in order.

    Kernels start at zero, which is quick to build; `Built.assign` gives them their values.
    """

    def __init__(self, drop_path: float = 0.0) -> None:
        super().__init__()
        self.weights: list[Weight] = []
        self.variables: dict[str, keras.Variable] = {}  # with batch norm's statistics
        self._drop_path = drop_path

    def normalize(self, images: Tensor, per_image: bool) -> Tensor:
        if not per_image:
            return keras.layers.Rescaling(1 / 255 / PIXEL_DEVIATION, -PIXEL_MEAN / PIXEL_DEVIATION)(images)
        standardize = keras.layers.LayerNormalization([1, 2], STANDARDIZE_EPSILON, center=False, scale=False)
        x = standardize(keras.layers.Rescaling(1 / 255)(images))
        return self.concat([x, self.add([self.relu(x), self.relu(keras.layers.Rescaling(-1)(x))])])

    def cast(self, maps: Tensor) -> Tensor:
        return maps

    def channels(self, x: Tensor) -> int:
        return x.shape[-1]

    def relu(self, x: Tensor) -> Tensor:
        return keras.layers.ReLU()(x)

    def conv(self, x: Tensor, filters: int, kernel: int = 1, stride: int = 1) -> Tensor:
        x, window = _window(x, kernel, stride)
        return self._noted("conv", keras.layers.Conv2D(filters, **window, kernel_initializer="zeros"), x)

    def separable(self, x: Tensor, kernel: int, stride: int = 1, dilation: int = 1) -> Tensor:
        x, window = _window(x, kernel, stride)
        zeros = {"depthwise_initializer": "zeros", "pointwise_initializer": "zeros"}
        layer = keras.layers.SeparableConv2D(x.shape[-1], **window, dilation_rate=dilation, **zeros)
        return self._noted("separable", layer, x)

    def norm(self, x: Tensor) -> Tensor:
        affine = {"center": self._affine, "scale": self._affine}
        return self._noted("norm", keras.layers.BatchNormalization(-1, 0.9, NORM_EPSILON, **affine), x)

    def pool(self, x: Tensor, kind: str) -> Tensor:
        layer = keras.layers.MaxPooling2D if kind == "max" else keras.layers.AveragePooling2D
        return layer(3, 1, "same")(x)

    def subsample(self, x: Tensor, odd: bool = False) -> Tensor:
        if odd:
            x = keras.layers.Cropping2D(((1, 0), (1, 0)))(keras.layers.ZeroPadding2D(((0, 1), (0, 1)))(x))
        return keras.layers.MaxPooling2D(1, 2)(x)

    def average(self, x: Tensor, side: int) -> Tensor:
        return keras.layers.AveragePooling2D(*averaging_window(x.shape[1:3], side))(x)

    def flatten(self, x: Tensor) -> Tensor:
        return keras.layers.Flatten()(x)

    def dense(self, x: Tensor, units: int, bias: bool = True) -> Tensor:
        return self._noted("dense", keras.layers.Dense(units, use_bias=bias, kernel_initializer="zeros"), x)

    def drop_path(self, x: Tensor) -> Tensor:
        return keras.layers.Dropout(self._drop_path, noise_shape=(None, 1, 1, 1))(x) if self._drop_path else x

    def add(self, xs: Sequence[Tensor]) -> Tensor:
        return keras.layers.Add()(list(xs))

    def concat(self, xs: Sequence[Tensor]) -> Tensor:
        return keras.layers.Concatenate()(list(xs)) if len(xs) > 1 else xs[0]

    def _noted(self, kind: str, layer: keras.Layer, x: Tensor) -> Tensor:
        layer.name = self._name(kind)
        y = layer(x)
        for variable in layer.weights:
            role, shape = _STATISTICS.get(variable.name, variable.name), tuple(variable.shape)
            self.variables[name := f"{layer.name}.{role}"] = variable
            if role.endswith("kernel"):
                fan_in = math.prod(shape[:2] if role == "depthwise_kernel" else shape[:-1])
                self.weights.append(Weight(shape, fan_in, name=name))
            elif variable.trainable:
                self.weights.append(Weight(shape, fill=float(role == "gamma"), name=name))
        return y


def _window(x: Tensor, kernel: int, stride: int) -> tuple[Tensor, dict[str, Any]]:
    """A convolution's input and settings. Keras's "same" pads one side only at stride 2."""
    x, padding = (x, "same") if stride == 1 else (keras.layers.ZeroPadding2D(kernel // 2)(x), "valid")
    return x, {"kernel_size": kernel, "strides": stride, "padding": padding, "use_bias": False}
