"""Vision transformers: ViT (Dosovitskiy et al., 2021) and DINOv2 (Oquab et al., 2024)."""

import math
from typing import Any

import numpy as np

from models.backbones.backbone import Backbone, loaded
from models.layers import Tensor

# A block's parts, as ViT names them and as DINOv2 does.
_RENAMED = {
    "layernorm_before": "norm1",
    "layernorm_after": "norm2",
    "intermediate.dense": "mlp.fc1",
    "attention.output.dense": "attention.out",
    "output.dense": "mlp.fc2",
}
_PATCHES = "embeddings.patch_embeddings.projection"
_CUBIC = -0.75  # PyTorch's, where Pillow and TensorFlow have -0.5


class Transformer(Backbone):
    """Between two blocks, the tokens are a map of one column."""

    parts = "blocks"
    quantizes = True

    @classmethod
    def check(cls, config: dict[str, Any]) -> None:
        if config.get("use_swiglu_ffn") or config.get("hidden_act", "gelu") not in ("relu", "gelu"):
            raise ValueError("it has another activation than ReLU or GELU")

    @property
    def depth(self) -> int:
        return self.config["num_hidden_layers"]

    @property
    def stride(self) -> int:
        return self.shapes[f"{_PATCHES}.weight"][-1]

    def sizes(self, limit: int) -> list[int]:
        """Whole patches, or the image would lose its edges."""
        most = max(1, limit // self.stride)
        return [patches * self.stride for patches in range(min(4, most), most + 1)]

    def multiply_adds(self, size: int, start: int, stop: int) -> float:
        tokens, width = 1 + (size // self.stride) ** 2, self.config["hidden_size"]
        weights = sum(math.prod(x) for name, x in self.shapes.items() if name.startswith("encoder.layer.0."))
        return (stop - start) * tokens * (weights + 2 * tokens * width)

    def layers(self, x: Tensor, start: int, stop: int, ending: str | None) -> Tensor:
        from keras import layers

        config, tensors = self.config, self.tensors()
        width, heads = config["hidden_size"], config["num_attention_heads"]

        def linear(name: str, scale: str = "") -> list[np.ndarray]:
            """A kernel and a bias, with DINOv2's layer scale folded in."""
            kernel, factor = tensors[f"{name}.weight"].T, tensors.get(f"{scale}.lambda1", 1)
            return [kernel * factor, tensors.get(f"{name}.bias", np.zeros(kernel.shape[1])) * factor]

        def dense(x: Tensor, name: str, scale: str = "") -> Tensor:
            values = linear(name, scale)
            return loaded(layers.Dense(len(values[1]), kernel_initializer="zeros"), name, values, x)

        def norm(x: Tensor, name: str) -> Tensor:
            layer = layers.LayerNormalization(epsilon=config.get("layer_norm_eps", 1e-6))
            return loaded(layer, name, [tensors[f"{name}.weight"], tensors[f"{name}.bias"]], x)

        def first(x: Tensor) -> Tensor:
            return layers.Cropping1D((0, x.shape[1] - 1))(x)

        x = layers.Reshape((x.shape[1], width))(x) if start else _tokens(x, tensors)
        for index in range(start, stop):
            block = f"encoder.layer.{index}"
            queries = keys = norm(x, f"{block}.norm1")
            if ending == "pooled" and index == stop - 1:  # nothing reads the other tokens from here on
                x, queries = first(x), first(keys)
            parts = (f"{block}.attention.attention.{part}" for part in ("query", "key", "value"))
            values = [each for part in parts for each in linear(part)]
            values += linear(f"{block}.attention.out", f"{block}.layer_scale1")
            attention = layers.MultiHeadAttention(heads, width // heads, kernel_initializer="zeros")
            x = layers.Add()([x, loaded(attention, f"{block}.attention", values, queries, keys)])
            hidden = dense(norm(x, f"{block}.norm2"), f"{block}.mlp.fc1")
            hidden = layers.Activation(config.get("hidden_act", "gelu"))(hidden)
            x = layers.Add()([x, dense(hidden, f"{block}.mlp.fc2", f"{block}.layer_scale2")])
        x = norm(x, "layernorm") if ending else x
        if ending != "map":
            return layers.Reshape((x.shape[1], 1, width))(x)
        side = math.isqrt(x.shape[1] - 1)
        return layers.Reshape((side, side, width))(layers.Cropping1D((1, 0))(x))

    def _own_name(self, name: str) -> str:
        name = super()._own_name(name)
        for old, new in _RENAMED.items():
            name = name.replace(old, new)
        return name


def _tokens(x: Tensor, tensors: dict[str, np.ndarray]) -> Tensor:
    """The class token and the patches, each with its position added."""
    from keras import layers

    kernel, bias = (tensors[f"{_PATCHES}.{each}"] for each in ("weight", "bias"))
    width, patch = len(bias), kernel.shape[-1]
    layer = layers.Conv2D(width, patch, patch, kernel_initializer="zeros")
    x = loaded(layer, "patches", [kernel.transpose(2, 3, 1, 0), bias], x)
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
    return loaded(add, "positions", [np.ones(width), offsets], x)


def _bicubic(old: int, new: int) -> np.ndarray:
    """The matrix, [new, old], that resizes one axis as the networks' own code does."""
    centers = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centers).astype(int) + np.arange(-1, 3)
    d, matrix = np.abs(taps - centers), np.zeros((new, old))
    near, far = ((_CUBIC + 2) * d - (_CUBIC + 3)) * d * d + 1, _CUBIC * (((d - 5) * d + 8) * d - 4)
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), np.where(d <= 1, near, far))
    return matrix
