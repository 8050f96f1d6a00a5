"""`Layers` as stock Keras layers, so that a saved model loads without this package."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

import keras
import numpy as np

from models.layers.names import Names
from models.layers.vocabulary import (
    NORM_EPSILON,
    PIXEL_DEVIATION,
    PIXEL_MEAN,
    STANDARDIZE_EPSILON,
    Tensor,
    averaging_window,
)
from models.layers.weights import Weight


@contextlib.contextmanager
def channels_last() -> Iterator[None]:
    """Whatever the keras.json of a notebook says."""
    before = keras.config.image_data_format()
    keras.config.set_image_data_format("channels_last")
    try:
        yield
    finally:
        keras.config.set_image_data_format(before)


class KerasLayers(Names):
    """Builds on symbolic tensors and notes each trainable weight, in order.

    Kernels start at zero, which is quick to build; `assign` gives them their values.
    """

    def __init__(self, drop_path: float = 0.0) -> None:
        super().__init__()
        self.weights: list[Weight] = []
        self.variables: dict[str, keras.Variable] = {}  # with batch norm's statistics
        self._drop_path = drop_path
        self._affine = True

    def without_affine(self) -> "KerasLayers":
        """A view of these layers whose batch norm has no scale or offset."""
        view = KerasLayers()
        vars(view).update(vars(self), _affine=False)
        return view

    def assign(self, values: Mapping[str, np.ndarray]) -> None:
        """Sets the weights and statistics that are named."""
        for name, value in values.items():
            self.variables[name].assign(value)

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
        x, padding = _padded(x, kernel, stride)
        layer = keras.layers.Conv2D(
            filters,
            kernel,
            stride,
            padding,
            use_bias=False,
            kernel_initializer="zeros",
            name=self._name("conv"),
        )
        y = layer(x)
        self._note(layer, "kernel", fan_in=kernel * kernel * x.shape[-1])
        return y

    def separable(self, x: Tensor, kernel: int, stride: int = 1, dilation: int = 1) -> Tensor:
        x, padding = _padded(x, kernel, stride)
        layer = keras.layers.SeparableConv2D(
            x.shape[-1],
            kernel,
            stride,
            padding,
            dilation_rate=dilation,
            use_bias=False,
            depthwise_initializer="zeros",
            pointwise_initializer="zeros",
            name=self._name("separable"),
        )
        y = layer(x)
        self._note(layer, "depthwise_kernel", fan_in=kernel * kernel)
        self._note(layer, "pointwise_kernel", fan_in=x.shape[-1])
        return y

    def norm(self, x: Tensor) -> Tensor:
        affine = self._affine
        layer = keras.layers.BatchNormalization(
            momentum=0.9, epsilon=NORM_EPSILON, center=affine, scale=affine, name=self._name("norm")
        )
        y = layer(x)
        self.variables[f"{layer.name}.running_mean"] = layer.moving_mean
        self.variables[f"{layer.name}.running_var"] = layer.moving_variance
        if affine:
            self._note(layer, "gamma", fill=1.0)
            self._note(layer, "beta")
        return y

    def pool(self, x: Tensor, kind: str) -> Tensor:
        return (keras.layers.MaxPooling2D if kind == "max" else keras.layers.AveragePooling2D)(3, 1, "same")(
            x
        )

    def subsample(self, x: Tensor, odd: bool = False) -> Tensor:
        if odd:
            x = keras.layers.Cropping2D(((1, 0), (1, 0)))(keras.layers.ZeroPadding2D(((0, 1), (0, 1)))(x))
        return keras.layers.MaxPooling2D(1, 2)(x)

    def average(self, x: Tensor, side: int) -> Tensor:
        return keras.layers.AveragePooling2D(*averaging_window(x.shape[1:3], side))(x)

    def flatten(self, x: Tensor) -> Tensor:
        return keras.layers.Flatten()(x)

    def dense(self, x: Tensor, units: int, bias: bool = True) -> Tensor:
        layer = keras.layers.Dense(units, use_bias=bias, kernel_initializer="zeros", name=self._name("dense"))
        y = layer(x)
        self._note(layer, "kernel", fan_in=x.shape[-1])
        if bias:
            self._note(layer, "bias")
        return y

    def drop_path(self, x: Tensor) -> Tensor:
        return keras.layers.Dropout(self._drop_path, noise_shape=(None, 1, 1, 1))(x) if self._drop_path else x

    def add(self, xs: Sequence[Tensor]) -> Tensor:
        return keras.layers.Add()(list(xs))

    def concat(self, xs: Sequence[Tensor]) -> Tensor:
        return keras.layers.Concatenate()(list(xs)) if len(xs) > 1 else xs[0]

    def _note(self, layer: keras.Layer, role: str, fan_in: int = 0, fill: float = 0.0) -> None:
        name, variable = f"{layer.name}.{role}", getattr(layer, role)
        self.variables[name] = variable
        self.weights.append(Weight(tuple(variable.shape), fan_in, fill, name))


def _padded(x: Tensor, kernel: int, stride: int) -> tuple[Tensor, str]:
    """Keras's "same" pads one side only at stride 2."""
    return (x, "same") if stride == 1 else (keras.layers.ZeroPadding2D(kernel // 2)(x), "valid")
