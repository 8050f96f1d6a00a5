"""Vision transformers: ViT (Dosovitskiy et al., 2021) and DINOv2 (Oquab et al., 2024)."""

import math
from typing import Any, ClassVar

import numpy as np

from models.backbones.backbone import Backbone, Size, input_shape, layers, loaded
from models.layers.vocabulary import Tensor

_PATCHES = "embeddings.patch_embeddings.projection"
_CUBIC = -0.75  # PyTorch's, where Pillow and TensorFlow have -0.5
_MOST_BYTES = 2e9
_TANH_GELU = "gelu_pytorch_tanh"


class Blocks:
    """Makes a transformer's layers from PyTorch's tensors."""

    def __init__(self, tensors: dict[str, np.ndarray], settings: dict[str, Any]) -> None:
        self.tensors, self._settings = tensors, settings

    def norm(self, x: Tensor, name: str) -> Tensor:
        layer = layers.LayerNormalization(epsilon=self._settings["layer_norm_eps"])
        return loaded(layer, name, [self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"]], x)

    def attention(self, queries: Tensor, keys: Tensor, block: str) -> Tensor:
        parts = (f"{block}.attention.attention.{part}" for part in ("query", "key", "value"))
        values = [each for part in parts for each in self._linear(part)]
        values += self._linear(f"{block}.attention.out", f"{block}.layer_scale1")
        heads = self._settings["num_attention_heads"]
        layer = layers.MultiHeadAttention(heads, keys.shape[-1] // heads, kernel_initializer="zeros")
        return loaded(layer, f"{block}.attention", values, queries, keys)

    def feed_forward(self, x: Tensor, block: str) -> Tensor:
        hidden = self._dense(self.norm(x, f"{block}.norm2"), f"{block}.mlp.fc1")
        name = self._settings["hidden_act"]
        hidden = _tanh_gelu(hidden) if name == _TANH_GELU else layers.Activation(name)(hidden)
        return layers.Add()([x, self._dense(hidden, f"{block}.mlp.fc2", f"{block}.layer_scale2")])

    def affine(self, x: Tensor, name: str, scale: float, offsets: np.ndarray) -> Tensor:
        """By the one stock layer that adds a weight of its own to each token."""
        layer = layers.EinsumDense("btd,d->btd", x.shape[1:], bias_axes="td", kernel_initializer="zeros")
        return loaded(layer, name, [np.full(x.shape[-1], scale), offsets], x)

    def _dense(self, x: Tensor, name: str, scale: str = "") -> Tensor:
        values = self._linear(name, scale)
        return loaded(layers.Dense(len(values[1]), kernel_initializer="zeros"), name, values, x)

    def _linear(self, name: str, scale: str = "") -> list[np.ndarray]:
        """A kernel and a bias, with DINOv2's layer scale folded in."""
        kernel, factor = self.tensors[f"{name}.weight"].T, self.tensors.get(f"{scale}.lambda1", 1)
        return [kernel * factor, self.tensors.get(f"{name}.bias", np.zeros(kernel.shape[1])) * factor]


def first_token(x: Tensor) -> Tensor:
    return layers.Cropping1D((0, x.shape[1] - 1))(x)


class Transformer(Backbone):
    """Between two blocks, the tokens are a map of one column."""

    parts = "blocks"
    quantizes = True
    class_tokens: ClassVar[int] = 1
    understood = (
        r"hidden_(act|size)|layer_norm_eps|num_(attention_heads|hidden_layers)|intermediate_size|mlp_ratio|qkv_bias"
        r"|layerscale_value|use_(swiglu_ffn|mask_token)|encoder_stride|pooler_.*|apply_layernorm|reshape_hidden_states"
    )
    # A block's parts, as ViT names them and as DINOv2 does.
    renamed: ClassVar[dict[str, str]] = {
        "layernorm_before": "norm1",
        "layernorm_after": "norm2",
        "intermediate.dense": "mlp.fc1",
        "attention.output.dense": "attention.out",
        "output.dense": "mlp.fc2",
    }

    @classmethod
    def settings(cls, config: dict[str, Any]) -> dict[str, Any]:
        return {
            "hidden_act": "gelu",
            "layer_norm_eps": 1e-12 if config["model_type"] == "vit" else 1e-6,
        } | config

    @classmethod
    def refuse_unknown(cls, config: dict[str, Any]) -> None:
        own = cls.settings(config)
        if config.get("use_swiglu_ffn") or own["hidden_act"] not in ("relu", "gelu", _TANH_GELU):
            raise ValueError("it has another activation than ReLU or GELU")
        super().refuse_unknown(own)
        width = own["hidden_size"]
        inner = own.get("intermediate_size", own.get("mlp_ratio", 4) * width)
        if (size := 4 * own["num_hidden_layers"] * width * (4 * width + 2 * inner)) > _MOST_BYTES:
            raise ValueError(f"it takes {size / 1e9:.1f} GB, and an ONNX file holds 2 GB at most")

    @property
    def usual_statistics(self) -> Any:
        return super().usual_statistics if self.config["model_type"] == "dinov2" else (0.5, 0.5)

    @property
    def depth(self) -> int:
        return self.settings(self.config)["num_hidden_layers"]

    @property
    def stride(self) -> int:
        return self.shapes[f"{_PATCHES}.weight"][-1]

    @property
    def width(self) -> int:
        return self.settings(self.config)["hidden_size"]

    def sizes(self, limit: int) -> list[int]:
        """Whole patches, or the image would lose its edges."""
        most = max(1, limit // self.stride)
        return [patches * self.stride for patches in range(min(4, most), most + 1)]

    def multiply_adds(self, size: int, start: int, stop: int) -> float:
        tokens = self.class_tokens + (size // self.stride) ** 2
        weights = sum(math.prod(x) for name, x in self.shapes.items() if name.startswith("encoder.layer.0."))
        return (stop - start) * tokens * (weights + 2 * tokens * self.width)

    def layers(self, x: Tensor, start: int, stop: int, ending: str | None) -> Tensor:
        make = Blocks(self.tensors(), self.settings(self.config))
        x = layers.Reshape((x.shape[1], self.width))(x) if start else self._tokens(make, x)
        for index in range(start, stop):
            block = f"encoder.layer.{index}"
            queries = keys = make.norm(x, f"{block}.norm1")
            if self.class_tokens and ending == "pooled" and index == stop - 1:  # nothing reads the others
                x, queries = first_token(x), first_token(keys)
            x = make.feed_forward(layers.Add()([x, make.attention(queries, keys, block)]), block)
        x = make.norm(x, "layernorm") if ending else x
        if ending != "map":
            x = self._pooled(make, x) if ending else x
            return layers.Reshape((x.shape[1], 1, self.width))(x)
        return layers.Cropping1D((self.class_tokens, 0))(x)

    def as_map(self, x: Tensor, size: Size) -> Tensor:
        return layers.Reshape((*(each // self.stride for each in input_shape(size)[:2]), self.width))(x)

    def _pooled(self, make: Blocks, x: Tensor) -> Tensor:
        return x  # the class token, which alone is left

    def _tokens(self, make: Blocks, x: Tensor) -> Tensor:
        """The class token and the patches, each with its position added."""
        tensors, width, extra = make.tensors, self.width, self.class_tokens
        kernel, bias = (tensors[f"{_PATCHES}.{each}"] for each in ("weight", "bias"))
        layer = layers.Conv2D(width, self.stride, self.stride, kernel_initializer="zeros")
        x = loaded(layer, "patches", [kernel.transpose(2, 3, 1, 0), bias], x)
        positions = tensors["embeddings.position_embeddings"].reshape(-1, width)
        trained_side = math.isqrt(len(positions) - extra)
        down, across = (_bicubic(trained_side, each) for each in x.shape[1:3])
        grid = positions[extra:].reshape(trained_side, -1, width)
        offsets = np.einsum("ai,bj,ijd->abd", down, across, grid, optimize=True).reshape(-1, width)
        x = layers.Reshape(offsets.shape)(x)
        if extra:
            offsets = np.concatenate([positions[:1] + tensors["embeddings.cls_token"][0], offsets])
            x = layers.ZeroPadding1D((1, 0))(x)
        return make.affine(x, "positions", 1, offsets)

    def _own_name(self, name: str) -> str:
        name = super()._own_name(name)
        for old, new in self.renamed.items():
            name = name.replace(old, new)
        return name


def _tanh_gelu(x: Tensor) -> Tensor:
    """A saved Keras model can name only the exact GELU. This order is one that onnxruntime fuses."""

    def line(x: Tensor, scale: float, offset: float = 0) -> Tensor:
        return layers.Rescaling(scale, offset)(x)

    cubic = line(layers.Multiply()([line(x, 0.044715), x]), 1, 1)
    gate = layers.Activation("tanh")(layers.Multiply()([line(x, math.sqrt(2 / math.pi)), cubic]))
    return layers.Multiply()([line(x, 0.5), line(gate, 1, 1)])


def _bicubic(old: int, new: int) -> np.ndarray:
    """The matrix, [new, old], that resizes one axis as the networks' own code does."""
    centers = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centers).astype(int) + np.arange(-1, 3)
    d, matrix = np.abs(taps - centers), np.zeros((new, old))
    near, far = ((_CUBIC + 2) * d - (_CUBIC + 3)) * d * d + 1, _CUBIC * (((d - 5) * d + 8) * d - 4)
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), np.where(d <= 1, near, far))
    return matrix
