"""The vocabulary that networks are written in.

Operations, cells and networks are plain functions of a `Layers`. `KerasLayers` turns them into a model of
stock Keras layers, which is what is saved and exported; `FastLayers` runs the same functions on tuned kernels
for training. Both give a weight the same name, which ties them together.
"""

import collections
import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any, Protocol, Self

Tensor = Any  # symbolic under Keras, concrete under TensorFlow

NORM_EPSILON = 1e-5
PIXEL_MEAN, PIXEL_DEVIATION = 0.45, 0.25  # typical of photographs, on a scale of 0 to 1
STANDARDIZE_EPSILON = 1e-3  # keeps noise in a flat image from being blown up


class Layers(Protocol):
    """Maps are NHWC. Padding is symmetric, so stride 2 reads the even pixels and gives ceil(n / 2)."""

    _scopes: list[str]
    _counts: collections.Counter[str]
    _affine: bool

    def __init__(self) -> None:
        self._scopes, self._counts, self._affine = [], collections.Counter(), True

    @contextlib.contextmanager
    def scope(self, name: str) -> Iterator[None]:
        """Puts `name` before the names of the layers made inside."""
        self._scopes.append(name)
        try:
            yield
        finally:
            self._scopes.pop()

    def _name(self, kind: str) -> str:
        """Such as `cell_1.edge_3.norm_0`. Each scope counts its own, so other parts can come and go."""
        name = ".".join([*self._scopes, kind])
        self._counts[name] += 1
        return f"{name}_{self._counts[name] - 1}"

    def without_affine(self) -> Self:
        """A view of these layers whose batch norm has no scale or offset."""
        view = copy.copy(self)
        view._affine = False
        return view

    def normalize(self, images: Tensor, per_image: bool) -> Tensor:
        """Pixels from 0 to 255 to about unit scale, by fixed statistics or by those of each image's channels.

        The second way appends the absolute values, in which light on dark and dark on light look alike.
        """

    def cast(self, maps: Tensor) -> Tensor:
        """A backbone's maps, in the type that the network computes in."""

    def channels(self, x: Tensor) -> Any: ...

    def relu(self, x: Tensor) -> Tensor: ...

    def conv(self, x: Tensor, filters: int, kernel: int = 1, stride: int = 1) -> Tensor: ...

    def separable(self, x: Tensor, kernel: int, stride: int = 1, dilation: int = 1) -> Tensor:
        """A depthwise and a pointwise convolution that keep the channels. Stride or dilation, not both."""

    def norm(self, x: Tensor) -> Tensor:
        """Batch normalisation."""

    def pool(self, x: Tensor, kind: str) -> Tensor:
        """The 3x3 `max` or `avg` at stride 1, over the pixels inside the map."""

    def subsample(self, x: Tensor, odd: bool = False) -> Tensor:
        """The even pixels or the odd ones; zeros make up the count on a map of odd size."""

    def average(self, x: Tensor, side: int) -> Tensor:
        """Averages the map down to `side` x `side`, or less if it is smaller."""

    def flatten(self, x: Tensor) -> Tensor: ...

    def dense(self, x: Tensor, units: int, bias: bool = True) -> Tensor: ...

    def drop_path(self, x: Tensor) -> Tensor: ...

    def add(self, xs: Sequence[Tensor]) -> Tensor: ...

    def concat(self, xs: Sequence[Tensor]) -> Tensor: ...


def averaging_window(shape: Sequence[int], side: int) -> tuple[list[int], list[int]]:
    """The pool size and strides with which `Layers.average` covers all of a map."""
    outputs = [min(side, n) for n in shape]
    strides = [n // out for n, out in zip(shape, outputs, strict=True)]
    return [n - (out - 1) * s for n, out, s in zip(shape, outputs, strides, strict=True)], strides
