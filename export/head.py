"""A classifier's last dense layer, which turns features into logits."""

import keras

from export.decision import Decision


def last_dense(model: keras.Model) -> keras.layers.Dense:
    return next(layer for layer in reversed(model.layers) if isinstance(layer, keras.layers.Dense))


def with_features(model: keras.Model) -> keras.Model:
    """Gives the probabilities and the features."""
    return keras.Model(model.inputs[0], [model.outputs[0], last_dense(model).input])


def plain_decision(model: keras.Model) -> Decision:
    return Decision.plain(*last_dense(model).kernel.shape)


def fold_temperature(model: keras.Model, temperature: float) -> None:
    """Divides the logits by `temperature`, at no cost in use."""
    for weight in last_dense(model).weights:
        weight.assign(weight / temperature)
