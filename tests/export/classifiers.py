"""Tiny Keras classifiers for the tests of exporting."""

import keras
import numpy as np
from keras import layers


def random_images(count, shape=(9, 10, 3), seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, *shape), np.uint8)


def classifier(body=lambda x: x, shape=(9, 10, 3), classes=4, seed=0):
    """Normalization, a convolution, `body` and a head, with no weight left at its neutral start."""
    images = keras.Input(shape, dtype="uint8", name="images")
    x = layers.Rescaling(1 / 255)(images)
    x = layers.LayerNormalization(axis=(1, 2, 3), center=False, scale=False, epsilon=1e-4)(x)
    x = body(layers.Conv2D(4, 3, padding="same")(x))
    model = keras.Model(images, layers.Softmax()(layers.Dense(classes)(layers.GlobalAveragePooling2D()(x))))
    random = np.random.default_rng(seed)
    for weight in model.weights:
        positive = weight.name in ("moving_variance", "gamma")
        weight.assign(random.uniform(*((0.5, 1.5) if positive else (-0.4, 0.4)), weight.shape))
    return model


def cell(x):
    """Every kind of layer that a final network has."""
    x = layers.ReLU()(x)
    shifted = layers.Cropping2D(((1, 0), (1, 0)))(layers.ZeroPadding2D(((0, 1), (0, 1)))(x))
    halves = [layers.Conv2D(2, 1, 2, use_bias=False)(each) for each in (x, shifted)]
    branches = [
        layers.BatchNormalization()(layers.Concatenate()(halves)),
        layers.BatchNormalization()(
            layers.SeparableConv2D(4, 3, 2, use_bias=False)(layers.ZeroPadding2D()(x))
        ),
        layers.MaxPooling2D(3, 2, "same")(x),
    ]
    return layers.AveragePooling2D(3, 1, "same")(layers.Add()(branches))
