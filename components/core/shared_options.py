"""Options that more than one stage reads."""

import dataclasses
from typing import Any

from components.core.errors import InputError
from components.core.options import Options, option

TEACHER = "facebook/dinov2-small"
SMALL_BACKBONES = {
    "mobilenetv4": "timm/mobilenetv4_conv_small.e2400_r224_in1k",
    "mobilenetv3": "timm/mobilenetv3_large_100.ra_in1k",
    "efficientnet": "timm/efficientnet_b0.ra_in1k",
}


@dataclasses.dataclass(frozen=True)
class SeedOptions(Options):
    """Randomness."""

    seed: int = option(0, "Seeds everything random except the splits.", low=0, high=2**31 - 1)


@dataclasses.dataclass(frozen=True)
class PretrainedOptions(Options):
    """The frozen networks that label the target, and that the model may stand on."""

    pretrained: str = option(
        "auto",
        f"`none`, a Hugging Face name or a folder. `auto` is {TEACHER} where the images are photographs or "
        "the like, else `none`.",
        path=True,
    )
    pretrained_stem: str = option(
        "auto",
        "A second backbone for the model, in the same forms. `auto` is MobileNetV4, MobileNetV3 and "
        "EfficientNet under --pretrained=auto, else `none`.",
        path=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for flag, name in dataclasses.asdict(self).items():
            if not name:
                raise InputError(f"--{flag} is empty. Give auto, none, a Hugging Face name or a folder.")

    @property
    def named(self) -> bool:
        """Whether the user asked for a network, so that the run may not do without."""
        return self.pretrained != "none" and not {self.pretrained, self.pretrained_stem} <= {"auto", "none"}

    @property
    def networks(self) -> dict[str, str]:
        """Names or folders, by flag."""
        teacher = {"pretrained": TEACHER if self.pretrained == "auto" else self.pretrained}
        stem = self.pretrained_stem
        return teacher if stem in ("auto", "none", *teacher.values()) else teacher | {"pretrained_stem": stem}

    @property
    def small_backbones(self) -> dict[str, str]:
        return SMALL_BACKBONES if self.pretrained == self.pretrained_stem == "auto" else {}

    def hashed(self) -> dict[str, Any]:
        """The networks themselves are hashed by content."""
        return {} if self.pretrained == "none" else {"pretrained": "named" if self.named else "auto"}


@dataclasses.dataclass(frozen=True)
class BudgetOptions(Options):
    """Limits of the device that will run the model."""

    max_latency_ms: float | None = option(
        None, "Limit on the median time for one image in onnxruntime, on this machine.", low=0
    )
    max_parameters: int | None = option(
        None, "Limit on the final model's parameters, frozen ones too.", low=1
    )
    latency_threads: int = option(
        1, "Threads that onnxruntime gets when latency is measured.", low=1, high=256
    )

    @property
    def limited(self) -> bool:
        return self.max_latency_ms is not None or self.max_parameters is not None


@dataclasses.dataclass(frozen=True)
class VerdictOptions(Options):
    """Whether to ship."""

    require_verdict: str | None = option(
        None,
        "Blocks the export of a model with a worse verdict than this.",
        choices=("ship", "check"),
    )


@dataclasses.dataclass(frozen=True)
class TimeOptions(Options):
    """How long a run may take."""

    max_minutes: float | None = option(
        None, "A limit on the whole run's time. Each stage is sized to it.", low=0
    )


@dataclasses.dataclass(frozen=True)
class UpdateOptions(Options):
    """Updates."""

    update_share: float = option(
        0.15, "An update's steps, as a share of the first retraining's.", low=0.001, high=100
    )
    accept_worse: bool = option(
        False, "Exports an update even if it is worse than the model that it replaces.", hashed=False
    )


@dataclasses.dataclass(frozen=True)
class RuntimeOptions(Options):
    """How the machine is used. These are recorded, but changing them reruns nothing."""

    threads: int | None = option(
        None, "CPU threads; by default one for each usable core.", low=1, high=4096, hashed=False
    )
    deterministic: bool = option(
        True,
        "Equal bits on every run. Without it a GPU may be faster, and `reproduce` may fail.",
        hashed=False,
    )
    checkpoint_seconds: float = option(30.0, "Time between checkpoints in training.", low=0, hashed=False)
    map_cache_gb: float = option(
        4.0, "Disk for a pretrained stem's maps; past it, they are computed as needed.", low=0, hashed=False
    )
    cpu_replicas: int = option(
        1,
        "Splits the CPU into this many devices, to try distribution without GPUs.",
        low=1,
        high=64,
        hashed=False,
    )
