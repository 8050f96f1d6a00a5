"""Evens out the channels of a convolutional network's sums, for 8 bits. The result is the same.

At the end of a stage some channels are a hundred times the others, which then have no steps left. A depthwise
convolution that reads the sum can take any factor back (after Nagel et al., 2019).
"""

import collections
from typing import Any

import keras
import numpy as np
from keras import layers


def balanced(model: keras.Model, images: np.ndarray) -> keras.Model:
    """A copy in which each channel of such a sum spans about the same on these uint8 `images`."""
    readers, sums = collections.defaultdict(list), {}
    for layer in model.layers:
        for tensor in keras.tree.flatten(layer.input):
            readers[id(tensor)].append(layer)
    for layer in model.layers:
        if type(layer) is layers.Conv2D and layer.activation is keras.activations.linear:
            chain = [layer]
            while len(after := readers[id(chain[-1].output)]) == 1 and len(chain) < 3:
                chain += after
            kinds = list(map(type, chain[1:]))
            if kinds == [layers.Add, layers.DepthwiseConv2D] and chain[2].depth_multiplier == 1:
                sums[chain[1].name] = chain
    if not sums:
        return model
    maps = keras.Model(model.input, {name: chain[1].output for name, chain in sums.items()})(images)
    spans = {name: np.abs(each).max((0, 1, 2)) for name, each in maps.items()}
    spans = {name: np.maximum(each / np.median(each), 1) for name, each in spans.items()}
    weights = {layer.name: layer.get_weights() for layer in model.layers}
    for name, (maker, _, reader) in sums.items():
        weights[maker.name] = [each / spans[name] for each in weights[maker.name]]
        weights[reader.name][0] *= spans[name][:, None]

    def call(layer: Any, *inputs: Any, **options: Any) -> Any:
        if layer.name not in sums:
            return layer(*inputs, **options)
        parts, (maker, add, _) = list(inputs[0]), sums[layer.name]
        for at in (at for at, each in enumerate(add.input) if each is not maker.output):
            shrink = layers.DepthwiseConv2D(1, name=f"{layer.name}_skip_{at}", use_bias=False)
            parts[at] = shrink(parts[at])
            weights[shrink.name] = [1 / spans[layer.name][None, None, :, None]]
        return layer(parts)

    copy = keras.models.clone_model(model, call_function=call)
    for layer in (each for each in copy.layers if each.weights):
        layer.set_weights(weights[layer.name])
    return copy
