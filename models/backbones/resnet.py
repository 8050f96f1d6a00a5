"""ResNets (He et al., 2016), as timm and transformers store them."""

import itertools
import re
from typing import Any

from models.backbones.backbone import layers
from models.backbones.convolutional import Convolutional, Convolutions
from models.layers.vocabulary import Tensor

_PARTS = {"convolution": ("conv", 0), "normalization": ("bn", 1)}


class ResNet(Convolutional):
    understood = (
        r"hidden_act|downsample_in_(bottleneck|first_stage)|depths|embedding_size|hidden_sizes|layer_type"
    )

    @classmethod
    def refuse_unknown(cls, config: dict[str, Any]) -> None:
        if config.get("hidden_act", "relu") != "relu":
            raise ValueError("it has another activation than ReLU")
        if config.get("downsample_in_bottleneck") or config.get("downsample_in_first_stage"):
            raise ValueError("it has its strides in other places than the usual ResNet")
        super().refuse_unknown(config)

    def stride_at(self, weight: str) -> int:
        return 2 << int(weight[5]) if weight.startswith("layer") else 2

    def stage(self, conv: Convolutions, x: Tensor, index: int) -> Tensor:
        def block(x: Tensor, name: str, stride: int) -> Tensor:
            count, y = 3 if conv.has(f"{name}.conv3") else 2, x
            for at in range(1, count + 1):
                step = stride if at == count - 1 else 1
                y = conv(y, f"{name}.conv{at}", f"{name}.bn{at}", step, "relu" * (at < count))
            if conv.has(f"{name}.downsample.0"):
                x = conv(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
            return layers.ReLU()(conv.add(name, x, y))

        if not index:
            x = conv.halved(conv(x, "conv1", "bn1", 2, "relu"))
        x = block(x, f"layer{index + 1}.0", 2 if index else 1)
        names = (f"layer{index + 1}.{number}" for number in itertools.count(1))
        for name in itertools.takewhile(lambda name: conv.has(f"{name}.conv1"), names):
            x = x if name in self.skipped else block(x, name, 1)
        return x

    def _own_name(self, name: str) -> str:
        """timm's, where transformers names the same tensor otherwise."""
        name = super()._own_name(name)
        if found := re.fullmatch(r"embedder\.embedder\.(\w+)\.(\w+)", name):
            return f"{_PARTS[found[1]][0]}1.{found[2]}"
        if found := re.fullmatch(
            r"encoder\.stages\.(\d)\.layers\.(\d+)\.(?:shortcut|layer\.(\d))\.(\w+)\.(\w+)", name
        ):
            stage, block, position, part, tensor = found.groups()
            word, index = _PARTS[part]
            inner = f"downsample.{index}" if position is None else f"{word}{int(position) + 1}"
            return f"layer{int(stage) + 1}.{block}.{inner}.{tensor}"
        return name
