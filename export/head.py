"""A classifier's last dense layer, which turns features into logits."""

import keras


def last_dense(model: keras.Model) -> keras.layers.Dense:
    return next(layer for layer in reversed(model.layers) if isinstance(layer, keras.layers.Dense))


def fold_temperature(model: keras.Model, temperature: float) -> None:
    """Divides the logits by `temperature`, at no cost in use."""
    for weight in last_dense(model).weights:
        weight.assign(weight / temperature)
