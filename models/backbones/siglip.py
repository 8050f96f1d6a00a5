"""SigLIP (Zhai et al., 2023): a vision transformer, and a text encoder that shares its embedding space."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax

from models.backbones.backbone import TOKENIZER
from models.backbones.transformer import Blocks, Transformer, first_token
from models.layers.vocabulary import Tensor

_DEFAULTS = {  # which a config.json leaves out
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "hidden_act": "gelu_pytorch_tanh",
    "layer_norm_eps": 1e-6,
}
_PROJECTIONS = {"q_proj": "query", "k_proj": "key", "v_proj": "value"}
_END = 1  # the token that ends a text
_TEXTS_AT_ONCE = 16


class SigLIP(Transformer):
    class_tokens = 0
    understood = (
        Transformer.understood + r"|vocab_size|max_position_embeddings|(pad|bos|eos)_token_id|projection_size"
    )
    files = (*Transformer.files, TOKENIZER)
    renamed: ClassVar[dict[str, str]] = {
        "vision_model.": "",
        "encoder.layers": "encoder.layer",
        "layer_norm": "norm",
        "head.layernorm": "head.norm2",
        "post_layernorm": "layernorm",
        "patch_embedding": "patch_embeddings.projection",
        "position_embedding.weight": "position_embeddings",
        "self_attn": "attention",
        "out_proj": "out",
        **{old: f"attention.{new}" for old, new in _PROJECTIONS.items()},
    }

    @classmethod
    def settings(cls, config: dict[str, Any]) -> dict[str, Any]:
        return _DEFAULTS | config.get("vision_config", {})

    @classmethod
    def refuse_unknown(cls, config: dict[str, Any]) -> None:
        super().refuse_unknown(config)
        outer = {
            name: value
            for name, value in config.items()
            if not name.endswith(("text_config", "vision_config"))
        }
        super().refuse_unknown({"vision_config": outer | config.get("text_config", {})})

    @property
    def reads_text(self) -> bool:
        return (self.folder / TOKENIZER).exists()

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """In NumPy: a few texts are read once, which would not repay a graph."""
        import tokenizers

        tensors = {name.removeprefix("text_model."): x for name, x in super().tensors("text_model.").items()}
        length = len(tensors["embeddings.position_embeddings"])
        tokenizer = tokenizers.Tokenizer.from_str((self.folder / TOKENIZER).read_text("utf-8"))
        tokenizer.padding = None  # it would come before the end
        encoder = tokenizer.compile()
        # SigLIP pads with that token too. SigLIP 2 has Gemma's vocabulary, and pads with its own.
        tokens = np.full((len(texts), length), 0 if encoder.token_to_id("<eos>") == _END else _END)
        for row, text in zip(tokens, texts, strict=True):
            ids = encoder.encode(text.lower(), add_special_tokens=False).ids[: length - 1]
            row[: len(ids) + 1] = [*ids, _END]
        settings = _DEFAULTS | self.config.get("text_config", {})
        chunks = np.split(tokens, range(_TEXTS_AT_ONCE, len(tokens), _TEXTS_AT_ONCE))
        return np.concatenate([_encode(chunk, tensors, settings) for chunk in chunks])

    def tensors(self, prefix: str = "vision_model.") -> dict[str, np.ndarray]:
        tensors = super().tensors(prefix)
        for kind in ("weight", "bias"):
            parts = np.split(tensors[f"head.attention.in_proj_{kind}"], 3)
            names = (f"head.attention.attention.{name}.{kind}" for name in _PROJECTIONS.values())
            tensors.update(zip(names, parts, strict=True))
        return tensors

    def _pooled(self, make: Blocks, x: Tensor) -> Tensor:
        """A learned token attends to the patches."""
        probe = make.affine(first_token(x), "head.probe", 0, make.tensors["head.probe"])
        return make.feed_forward(make.attention(probe, x, "head"), "head")


def _encode(tokens: np.ndarray, tensors: dict[str, np.ndarray], settings: dict[str, Any]) -> np.ndarray:
    def linear(x: np.ndarray, name: str) -> np.ndarray:
        flat = x.reshape(-1, x.shape[-1]) @ tensors[f"{name}.weight"].T + tensors[f"{name}.bias"]
        return flat.reshape(*x.shape[:-1], -1)

    def norm(x: np.ndarray, name: str) -> np.ndarray:
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + settings["layer_norm_eps"])
        return x * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    x = tensors["embeddings.token_embedding.weight"][tokens] + tensors["embeddings.position_embeddings"]
    for block in (f"encoder.layer.{index}" for index in range(settings["num_hidden_layers"])):
        y, split = norm(x, f"{block}.norm1"), (*tokens.shape, settings["num_attention_heads"], -1)
        queries, keys, values = (
            linear(y, f"{block}.attention.attention.{name}").reshape(split).swapaxes(1, 2)
            for name in _PROJECTIONS.values()
        )
        weights = softmax(queries @ keys.swapaxes(2, 3) / keys.shape[-1] ** 0.5, -1)
        x = x + linear((weights @ values).swapaxes(1, 2).reshape(x.shape), f"{block}.attention.out")
        y = linear(norm(x, f"{block}.norm2"), f"{block}.mlp.fc1")
        x = x + linear(
            y / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * y * (1 + 0.044715 * y * y))), f"{block}.mlp.fc2"
        )
    return linear(norm(x[:, -1], "final_norm"), "head")
