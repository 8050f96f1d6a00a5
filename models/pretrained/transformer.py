"""Vision transformers: ViT (Dosovitskiy et al., 2021) and DINOv2 (Oquab et al., 2024)."""

import math

import numpy as np
from keras import layers

from models.layers import Tensor
from models.pretrained.frozen import frozen
from models.pretrained.network import Stem

# A block's parts, as ViT names them and as DINOv2 does.
_RENAMED = {
    "layernorm_before": "norm1",
    "layernorm_after": "norm2",
    "intermediate.dense": "mlp.fc1",
    "attention.output.dense": "attention.out",
    "output.dense": "mlp.fc2",
}
_CUBIC = -0.75  # PyTorch's, where Pillow and TensorFlow have -0.5


def build(x: Tensor, stem: Stem) -> Tensor:
    config, tensors = stem.network.config, {_renamed(k): v for k, v in stem.network.tensors().items()}
    width, heads = config["hidden_size"], config["num_attention_heads"]

    def linear(name: str, scale: str = "") -> list[np.ndarray]:
        """A kernel and a bias, with DINOv2's layer scale folded in."""
        kernel, factor = tensors[f"{name}.weight"].T, tensors.get(f"{scale}.lambda1", 1)
        return [kernel * factor, tensors.get(f"{name}.bias", np.zeros(kernel.shape[1])) * factor]

    def dense(x: Tensor, name: str, scale: str = "") -> Tensor:
        values = linear(name, scale)
        return frozen(layers.Dense(len(values[1]), kernel_initializer="zeros"), values, x)

    def norm(x: Tensor, name: str) -> Tensor:
        layer = layers.LayerNormalization(epsilon=config.get("layer_norm_eps", 1e-6))
        return frozen(layer, [tensors[f"{name}.weight"], tensors[f"{name}.bias"]], x)

    def first(x: Tensor) -> Tensor:
        return layers.Cropping1D((0, x.shape[1] - 1))(x)

    x, side = _tokens(x, tensors)
    for index in range(stem.cut):
        block = f"encoder.layer.{index}"
        queries = keys = norm(x, f"{block}.norm1")
        if stem.pooled and index == stem.cut - 1:  # nothing reads the other tokens from here on
            x, queries = first(x), first(keys)
        values = [
            each
            for part in ("query", "key", "value")
            for each in linear(f"{block}.attention.attention.{part}")
        ]
        values += linear(f"{block}.attention.out", f"{block}.layer_scale1")
        attention = layers.MultiHeadAttention(heads, width // heads, kernel_initializer="zeros")
        x = layers.Add()([x, frozen(attention, values, queries, keys)])
        hidden = layers.Activation(config.get("hidden_act", "gelu"))(
            dense(norm(x, f"{block}.norm2"), f"{block}.mlp.fc1")
        )
        x = layers.Add()([x, dense(hidden, f"{block}.mlp.fc2", f"{block}.layer_scale2")])
    x = norm(x, "layernorm")
    if stem.pooled:
        return layers.Reshape((1, 1, width))(x)
    return layers.Reshape((side, side, width))(layers.Cropping1D((1, 0))(x))


def _tokens(x: Tensor, tensors: dict[str, np.ndarray]) -> tuple[Tensor, int]:
    """The class token and the patches, each with its position added, and the side of the patches' grid."""
    kernel, bias = (tensors[f"embeddings.patch_embeddings.projection.{each}"] for each in ("weight", "bias"))
    width, patch = len(bias), kernel.shape[-1]
    layer = layers.Conv2D(width, patch, patch, kernel_initializer="zeros")
    x = frozen(layer, [kernel.transpose(2, 3, 1, 0), bias], x)
    side, positions = x.shape[1], tensors["embeddings.position_embeddings"][0]
    trained_side = math.isqrt(len(positions) - 1)
    resize = _bicubic(trained_side, side)
    grid = np.einsum(
        "ai,bj,ijd->abd", resize, resize, positions[1:].reshape(trained_side, -1, width), optimize=True
    )
    offsets = np.concatenate([positions[:1] + tensors["embeddings.cls_token"][0], grid.reshape(-1, width)])
    x = layers.ZeroPadding1D((1, 0))(layers.Reshape((side * side, width))(x))
    # The one stock layer that adds a weight of its own to each token.
    add = layers.EinsumDense("btd,d->btd", x.shape[1:], bias_axes="td", kernel_initializer="zeros")
    return frozen(add, [np.ones(width), offsets], x), side


def _bicubic(old: int, new: int) -> np.ndarray:
    """The matrix, [new, old], that resizes one axis as the networks' own code does."""
    centers = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centers).astype(int) + np.arange(-1, 3)
    d, matrix = np.abs(taps - centers), np.zeros((new, old))
    near, far = ((_CUBIC + 2) * d - (_CUBIC + 3)) * d * d + 1, _CUBIC * (((d - 5) * d + 8) * d - 4)
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), np.where(d <= 1, near, far))
    return matrix


def _renamed(name: str) -> str:
    for old, new in _RENAMED.items():
        name = name.replace(old, new)
    return name
