"""A supernet's edge: one traced function that runs whichever operation it is told to."""

import functools
import itertools
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from models.cells.operations import OPERATIONS
from models.cells.switch import Switch
from models.layers.depthwise import on_onednn
from models.layers.fast import FastLayers
from models.layers.stock import KerasLayers, channels_last
from models.layers.weights import Weight

_SAMPLE_CHANNELS = 11  # odd and larger than any kernel, so that shapes which can differ do


@functools.cache
@channels_last()
def _weights(operation: str, stride: int, channels: int) -> tuple[Weight, ...]:
    layers = KerasLayers().without_affine()
    if not OPERATIONS[operation].pooling:
        OPERATIONS[operation].in_supernet(layers, keras.Input((4, 4, channels)), stride)
    return tuple(layers.weights)


def _slots_of(operation: str, stride: int) -> list[tuple[Weight, int]]:
    """A weight's slot is known by its shape, and by how many of that shape the operation has before it."""
    weights = _weights(operation, stride, _SAMPLE_CHANNELS)
    return [(weight, weights[:position].count(weight)) for position, weight in enumerate(weights)]


class Edge:
    """The edges of a search space.

    Every operation takes its weights from one list of slots, so all have one signature and a switch can
    choose between them. A switch serves every map size and all of `widths`, so a supernet of any depth
    traces the operations twice, once for each stride.
    """

    def __init__(self, operations: Sequence[str], widths: Sequence[int], dtype: str = "float32") -> None:
        self.operations, self._widths = tuple(operations), sorted(set(widths))
        self._owners: dict[tuple[Weight, int], tuple[str, int, int]] = {}  # the first weight in each slot
        for name, stride in itertools.product(self.operations, (1, 2)):
            for position, slot in enumerate(_slots_of(name, stride)):
                self._owners.setdefault(slot, (name, stride, position))
        on_onednn()  # asked here, as it cannot be from the graphs that a switch traces
        self._switches = {stride: self._switch(stride, dtype) for stride in (1, 2)}

    def slots(self, channels: int) -> list[Weight]:
        return [_weights(name, stride, channels)[at] for name, stride, at in self._owners.values()]

    def identity(self, channels: int) -> np.ndarray:
        """The slots, as one vector, with which every convolution passes its input on."""
        parts = [np.zeros(0)]
        for slot, (_, _, position) in zip(self.slots(channels), self._owners.values(), strict=True):
            side, _, inputs, outputs = slot.shape
            kernel = np.zeros(slot.shape)
            # A narrower kernel is one half of a factorised reduction, and passes that half of the channels.
            offset = inputs - outputs if position else 0
            kernel[side // 2, side // 2] = (
                1 if side > 1 and outputs == 1 else np.eye(inputs, outputs, -offset)
            )
            parts.append(kernel.ravel())
        return np.concatenate(parts).astype(np.float32)

    def weights_of(self, operation: str, stride: int, slots: Sequence[tf.Tensor]) -> dict[str, tf.Tensor]:
        filled = dict(zip(self._owners, slots, strict=True))
        return {weight.name: filled[weight, earlier] for weight, earlier in _slots_of(operation, stride)}

    def __call__(
        self, x: tf.Tensor, choice: tf.Tensor, row: tf.Tensor, stride: int, frozen: bool = False
    ) -> tf.Tensor:
        """Runs `operations[choice]`, and no other. `row` holds the slots; `frozen` spares its gradient."""
        y = self._switches[stride](choice, x, row, frozen)
        y.set_shape([x.shape[0], -(-x.shape[1] // stride), -(-x.shape[2] // stride), x.shape[3]])
        return y

    def apply(self, operation: str, stride: int, x: tf.Tensor, *slots: tf.Tensor) -> tf.Tensor:
        layers = FastLayers(self.weights_of(operation, stride, slots)).without_affine()
        return OPERATIONS[operation].in_supernet(layers, x, stride)

    def _switch(self, stride: int, dtype: str) -> Switch:
        shapes = [[slot.shape for slot in self.slots(width)] for width in self._widths]
        table = np.array(shapes, np.int32)  # [widths, slots, 4]
        signature = [tf.TensorSpec([None] * 4, dtype)]
        signature += [tf.TensorSpec([*shape[:2], None, None]) for shape in shapes[0]]

        def unpack(x: tf.Tensor, row: tf.Tensor) -> list[tf.Tensor]:
            if not self._owners:
                return []
            own = tf.gather(table, tf.argmax(tf.equal(self._widths, tf.shape(x)[3])))
            parts = tf.split(row, tf.reduce_prod(own, 1), num=len(self._owners))
            return list(map(tf.reshape, parts, tf.unstack(own)))

        return Switch([functools.partial(self.apply, x, stride) for x in self.operations], signature, unpack)
