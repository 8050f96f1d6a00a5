"""Pretrained networks, read from Hugging Face's files into stock Keras layers. Keras loads on demand."""

import json
from pathlib import Path
from typing import Any

from models.backbones.backbone import CONFIG, Backbone
from models.backbones.mobile import EfficientNet, MobileNetV3, MobileNetV4
from models.backbones.resnet import ResNet
from models.backbones.transformer import Transformer

# By the name that a config.json gives.
FAMILIES: dict[str, type[Backbone]] = {
    "dinov2": Transformer,
    "vit": Transformer,
    "resnet": ResNet,
    **{f"resnet{depth}": ResNet for depth in (18, 34, 50, 101, 152)},
    "mobilenetv4_conv_small": MobileNetV4,
    "mobilenetv3_large_100": MobileNetV3,
    "efficientnet_b0": EfficientNet,
}


def family_of(config: Any) -> type[Backbone]:
    """Raises `ValueError` for a network that cannot be built."""
    kind = config.get("model_type") or config.get("architecture") if isinstance(config, dict) else None
    if not isinstance(kind, str) or kind not in FAMILIES:
        raise ValueError(f"its {CONFIG} describes {kind!r}, and the known kinds are {', '.join(FAMILIES)}")
    FAMILIES[kind].check(config)
    return FAMILIES[kind]


def load(folder: Path, name: str = "") -> Backbone:
    config = json.loads((folder / CONFIG).read_bytes())
    return family_of(config)(folder, name, config)
