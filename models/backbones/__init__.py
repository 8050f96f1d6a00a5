"""Pretrained networks, read from Hugging Face's files into stock Keras layers. Keras loads on demand."""

import json
import pkgutil
from pathlib import Path
from typing import Any

from models.backbones.backbone import CONFIG, Backbone

# `module.Class` in this package, by the name that a config.json gives.
FAMILIES = {
    "dinov2": "transformer.Transformer",
    "vit": "transformer.Transformer",
    "siglip": "siglip.SigLIP",
    "resnet": "resnet.ResNet",
    **{f"resnet{depth}": "resnet.ResNet" for depth in (18, 34, 50, 101, 152)},
    "mobilenetv4_conv_small": "mobile.MobileNetV4",
    "mobilenetv3_large_100": "mobile.MobileNetV3",
    "efficientnet_b0": "mobile.EfficientNet",
}


def family_of(config: Any) -> type[Backbone]:
    """Raises `ValueError` for a network of no known family."""
    kind = config.get("model_type") or config.get("architecture") if isinstance(config, dict) else None
    if not isinstance(kind, str) or kind not in FAMILIES:
        raise ValueError(f"its {CONFIG} describes {kind!r}, and the known kinds are {', '.join(FAMILIES)}")
    return pkgutil.resolve_name(f"{__name__}.{FAMILIES[kind]}")


def load(folder: Path, name: str = "", key: str = "") -> Backbone:
    config = json.loads((folder / CONFIG).read_bytes())
    return family_of(config)(folder, name, key or folder.name, config)
