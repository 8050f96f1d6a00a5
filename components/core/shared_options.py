"""Options that more than one stage reads."""

import math
import os
from typing import Any

from components.core.errors import InputError
from components.core.options import Options, option

COMMITTEE = {
    "pretrained": "facebook/dinov2-small",
    "siglip": "google/siglip-base-patch16-224",
    "mobilenetv3": "timm/mobilenetv3_large_100.ra_in1k",
}
SMALLEST = "mobilenetv4"
SMALL_BACKBONES = {
    SMALLEST: "timm/mobilenetv4_conv_small.e2400_r224_in1k",
    "mobilenetv3": COMMITTEE["mobilenetv3"],
    "efficientnet": "timm/efficientnet_b0.ra_in1k",
}


def listed(networks: str) -> list[str]:
    """A folder's own name may hold a comma."""
    names = [networks] if os.path.exists(networks) else [each.strip() for each in networks.split(",")]  # noqa: PTH110 (Path's raises on a long name)
    return list(dict.fromkeys(names))


class SeedOptions(Options):
    """Randomness."""

    seed: int = option(0, "Seeds everything random except the splits.", low=0, high=2**31 - 1, main=True)


class PretrainedOptions(Options):
    """The frozen networks that label the target, and that the model may stand on."""

    fixed = ("pretrained*", "class_descriptions")

    pretrained: str = option(
        "auto",
        "`none`, or the teachers: Hugging Face names, which may end in @revision, or folders, with commas "
        "between them. `auto` is DINOv2, SigLIP and MobileNetV3, unless plain edges and colors do better.",
        path=True,
        main=True,
    )
    pretrained_stem: str = option(
        "auto",
        "The backbone whose sub-networks are searched: a name or a folder. `auto` is MobileNetV4 under "
        "--pretrained=auto, else `none`, which takes the smallest convolutional teacher.",
        path=True,
    )

    class_descriptions: str | None = option(
        None,
        "A table with the columns class and description, which SigLIP reads in place of the classes' names. "
        "A class without any image is added to the model.",
        path=True,
        hashed=False,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for flag, names in (
            ("pretrained", listed(self.pretrained)),
            ("pretrained_stem", [self.pretrained_stem]),
        ):
            if not all(names) or (len(names) > 1 and {"auto", "none"}.intersection(names)):
                raise InputError(
                    f"--{flag} must be auto, none, or hub names or folders; got {getattr(self, flag)!r}."
                )
        if self.class_descriptions and self.pretrained == "none":
            raise InputError("--class_descriptions needs a network that reads them. Add --pretrained=auto.")

    @property
    def named(self) -> bool:
        """Whether the user asked for a network, so that the run may not do without."""
        given = self.class_descriptions or not {self.pretrained, self.pretrained_stem} <= {"auto", "none"}
        return self.pretrained != "none" and bool(given)

    @property
    def committee(self) -> dict[str, str]:
        """The teachers' names or folders, by their keys."""
        if self.pretrained == "auto":
            return COMMITTEE
        first, *others = listed(self.pretrained)
        return {"pretrained": first} | {f"pretrained_{at}": name for at, name in enumerate(others, 2)}

    @property
    def networks(self) -> dict[str, str]:
        """The teachers and the other backbones."""
        stem, small = self.pretrained_stem, SMALL_BACKBONES if self.pretrained == "auto" else {}
        further = {"auto": small, "none": {}}.get(stem, {"pretrained_stem": stem})
        further = {
            key: name for key, name in further.items() if key in small or name not in self.committee.values()
        }
        return {key: name for key, name in self.committee.items() if key not in further} | further

    def hashed(self) -> dict[str, Any]:
        """The networks themselves are hashed by content."""
        if self.pretrained == "none":
            return {}
        fewer = (
            {"pretrained_stem": "none"} if (self.pretrained, self.pretrained_stem) == ("auto", "none") else {}
        )
        return {"pretrained": "named" if self.named else "auto"} | fewer


class BudgetOptions(Options):
    """Limits of the device that will run the model."""

    max_latency_ms: float | None = option(
        None, "Limit on the median time for one image in onnxruntime, on this machine.", low=0, main=True
    )
    max_parameters: int | None = option(
        None, "Limit on the final model's parameters, frozen ones too.", low=1
    )
    max_megabytes: float | None = option(
        None, "Limit on the size of model.onnx, in millions of bytes.", low=0, main=True
    )
    latency_threads: int = option(
        1, "Threads that onnxruntime gets when latency is measured.", low=1, high=256
    )

    @property
    def limited(self) -> bool:
        return any(
            each is not None for each in (self.max_latency_ms, self.max_parameters, self.max_megabytes)
        )

    @property
    def most_bytes(self) -> float:
        return math.inf if self.max_megabytes is None else 1e6 * self.max_megabytes


class VerdictOptions(Options):
    """Whether to ship."""

    require_verdict: str | None = option(
        None, "Blocks the export of a model with a worse verdict than this.", choices=("ship", "check")
    )


class UpdateOptions(Options):
    """Updates."""

    update_share: float = option(
        0.15, "An update's steps for cells, as a share of the first retraining's.", low=0.001, high=100
    )
    accept_worse: bool = option(
        False, "Exports an update even if it is worse than the model that it replaces.", hashed=False
    )


class RuntimeOptions(Options):
    """How the machine is used. These are recorded, but changing them reruns nothing."""

    threads: int | None = option(
        None, "CPU threads; by default one for each usable core.", low=1, high=4096, hashed=False, main=True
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
