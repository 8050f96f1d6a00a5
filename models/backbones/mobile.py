"""Networks of inverted residual blocks, as timm stores them. Each ends at its last map."""

import functools
import itertools
import math
from typing import ClassVar

from models.backbones.convolutional import Convolutional, Convolutions, stage_of
from models.layers.vocabulary import Tensor


class _Mobile(Convolutional):
    """The weights' names tell what a block holds, but not its stride or its activations."""

    groups: ClassVar[tuple[tuple[int, str], ...]]  # of blocks: the first one's stride, and the activation
    excitation: ClassVar[tuple[str, str]] = ("", "")  # the activations of squeeze-and-excitation

    def stride_at(self, weight: str) -> int | None:
        kind, group, *_ = weight.split(".")
        if kind == "blocks" and ".se." not in weight:
            return 2 * math.prod(stride for stride, _ in self.groups[: int(group) + 1])
        return 2 if kind == "conv_stem" else None

    def stage(self, conv: Convolutions, x: Tensor, index: int) -> Tensor:
        if not index:
            x = conv(x, "conv_stem", "bn1", 2, self.groups[-1][1])
        for group, (stride, activation) in enumerate(self.groups):
            if stage_of(self.stride_at(f"blocks.{group}") or 0) != index:
                continue
            for number in itertools.count():
                name = f"blocks.{group}.{number}"
                if number and not any(conv.has(f"{name}.{x}") for x in ("conv", "conv_dw", "pw_exp.conv")):
                    break
                if name not in self.skipped:
                    x = self._block(conv, x, name, 1 if number else stride, activation)
        return x

    def _block(self, conv: Convolutions, x: Tensor, name: str, stride: int, activation: str) -> Tensor:
        if conv.has(f"{name}.conv"):
            return conv(x, f"{name}.conv", f"{name}.bn1", stride, activation)
        y = self._residual(conv, x, name, stride, activation)
        return conv.add(name, x, y) if stride == 1 and x.shape == y.shape else y

    def _residual(self, conv: Convolutions, x: Tensor, name: str, stride: int, activation: str) -> Tensor:
        norms = (f"{name}.bn{number}" for number in (1, 2, 3))
        expands = conv.has(f"{name}.conv_pwl")
        if expands:
            x = conv(x, f"{name}.conv_pw", next(norms), 1, activation)
        x = conv(x, f"{name}.conv_dw", next(norms), stride, activation)
        if conv.has(f"{name}.se.conv_reduce"):
            x = conv.excited(x, functools.partial(self._gate, conv, name))
        return conv(x, f"{name}.conv_pwl" if expands else f"{name}.conv_pw", next(norms))

    def _gate(self, conv: Convolutions, name: str, x: Tensor) -> Tensor:
        for part, activation in zip(("conv_reduce", "conv_expand"), self.excitation, strict=True):
            x = conv(x, f"{name}.se.{part}", activation=activation)
        return x


class MobileNetV3(_Mobile):
    """Howard et al., 2019."""

    groups = (
        *((stride, "relu") for stride in (1, 2, 2)),
        *((stride, "hard_silu") for stride in (2, 1, 2, 1)),
    )
    excitation = ("relu", "hard_sigmoid")


class EfficientNet(_Mobile):
    """Tan and Le, 2019."""

    groups = tuple((stride, "silu") for stride in (1, 2, 2, 2, 1, 2, 1))
    excitation = ("silu", "sigmoid")

    def stage(self, conv: Convolutions, x: Tensor, index: int) -> Tensor:
        x = super().stage(conv, x, index)
        return conv(x, "conv_head", "bn2", 1, "silu") if index == self.depth - 1 else x


class MobileNetV4(_Mobile):
    """Qin et al., 2024."""

    groups = tuple((stride, "relu") for stride in (2, 2, 2, 2, 1))

    def _residual(self, conv: Convolutions, x: Tensor, name: str, stride: int, activation: str) -> Tensor:
        strided = "dw_mid" if conv.has(f"{name}.dw_mid.conv") else "dw_start"
        for part, own in (("dw_start", ""), ("pw_exp", activation), ("dw_mid", activation), ("pw_proj", "")):
            if conv.has(f"{name}.{part}.conv"):
                x = conv(x, f"{name}.{part}.conv", f"{name}.{part}.bn", stride if part == strided else 1, own)
        return x
