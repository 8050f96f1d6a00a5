"""A pretrained network's folder, and the frozen stems cut from it. Only building one loads Keras."""

import dataclasses
import functools
import importlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from models.layers import Tensor

CONFIG, WEIGHTS, PROCESSOR = "config.json", "model.safetensors", "preprocessor_config.json"
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

# The module that builds each kind of network, by the name that its config.json gives.
FAMILIES = {
    "dinov2": "transformer",
    "vit": "transformer",
    "resnet": "resnet",
    **{f"resnet{depth}": "resnet" for depth in (18, 34, 50, 101, 152)},
}


def family_of(config: Any) -> str:
    """Raises `ValueError` for a network that cannot be built."""
    kind = config.get("model_type") or config.get("architecture") if isinstance(config, dict) else None
    if not isinstance(kind, str) or kind not in FAMILIES:
        raise ValueError(f"its {CONFIG} describes {kind!r}, and the known kinds are {', '.join(FAMILIES)}")
    if config.get("use_swiglu_ffn") or config.get("hidden_act", "relu") not in ("relu", "gelu"):
        raise ValueError("it has another activation than ReLU or GELU")
    if config.get("downsample_in_bottleneck") or config.get("downsample_in_first_stage"):
        raise ValueError("it has its strides in other places than the usual ResNet")
    return FAMILIES[kind]


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """A folder with `config.json`, `model.safetensors` and perhaps `preprocessor_config.json`."""

    folder: Path
    name: str = ""

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        return json.loads((self.folder / CONFIG).read_bytes())

    @property
    def family(self) -> str:
        return family_of(self.config)

    @property
    def depth(self) -> int:
        """A transformer's blocks, or a ResNet's stages."""
        return self.config.get("num_hidden_layers", 4)

    @property
    def cuts(self) -> list[int]:
        """The depths at which it may be cut: all of it, three quarters, a half and a quarter."""
        return sorted({max(1, self.depth * quarters // 4) for quarters in (1, 2, 3, 4)}, reverse=True)

    @property
    def pixel_statistics(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and deviation of each channel that it was trained with, on a scale of 0 to 1."""
        path = self.folder / PROCESSOR
        given = json.loads(path.read_bytes()) if path.exists() else self.config.get("pretrained_cfg", {})
        mean, deviation = (
            given.get(f"image_{key}") or given.get(key) or usual
            for key, usual in zip(("mean", "std"), _IMAGENET, strict=True)
        )
        return np.broadcast_to(mean, 3), np.broadcast_to(deviation, 3)

    def tensors(self) -> dict[str, np.ndarray]:
        """The weights under their PyTorch names, less the prefix that a classifier puts before them."""
        import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16)

        prefix = f"{self.config.get('model_type')}."
        with safetensors.safe_open(self.folder / WEIGHTS, "numpy") as file:
            names = file.keys()
            return {name.removeprefix(prefix): file.get_tensor(name).astype(np.float32) for name in names}


@dataclasses.dataclass(frozen=True)
class Stem:
    """A pretrained network, frozen and cut after `cut` blocks or stages, for images of side `size`.

    It gives a map for cells to read or, if `pooled`, the network's own summary of it as a 1x1 map.
    """

    network: Pretrained
    cut: int
    size: int
    pooled: bool = False

    def __call__(self, images: Tensor) -> Tensor:
        import keras

        mean, deviation = self.network.pixel_statistics
        x = keras.layers.Rescaling((1 / 255 / deviation).tolist(), (-mean / deviation).tolist())(images)
        return importlib.import_module(f"models.pretrained.{self.network.family}").build(x, self)

    def model(self) -> Any:
        """A Keras model from uint8 images to the flattened map."""
        import keras

        images = keras.Input((self.size, self.size, 3), dtype="uint8")
        return keras.Model(images, keras.layers.Flatten()(self(images)))

    def __str__(self) -> str:
        network = self.network
        part = (
            f", first {self.cut} of {network.depth} {'stages' if network.family == 'resnet' else 'blocks'},"
        )
        return f"{network.name}{part if self.cut < network.depth else ''} at {self.size} px"

    def to_dict(self) -> dict[str, Any]:
        return {
            "network": self.network.folder.name,
            "cut": self.cut,
            "size": self.size,
            "pooled": self.pooled,
        }
