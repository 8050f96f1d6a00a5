"""What every family of pretrained networks declares."""

import abc
import dataclasses
import functools
import json
import pkgutil
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import safetensors

from models.layers.vocabulary import Tensor

CONFIG, WEIGHTS, PROCESSOR = "config.json", "model.safetensors", "preprocessor_config.json"
TOKENIZER = "tokenizer.json"
USUAL_SIZE = 224  # px
Size = int | tuple[int, int]  # a square's side, or the height and the width
# Settings that change no feature, or only say what the weights' shapes do.
_HARMLESS = re.compile(
    r"_.*|architectures?|model_type|transformers_version|(torch_)?dtype|id2label|label2id|label_.*|num_labels"
    r"|problem_type|finetuning_task|.*dropout.*|drop_path_rate|initializer_.*|return_dict|output_(attentions|hidden_states|scores)|use_cache"
    r"|out_(features|indices)|stage_names|gradient_checkpointing|num_(classes|features|channels)|global_pool"
    r"|pretrained_cfg|im(age|g)_size|patch_size|in_chans|drop_(block_)?rate"
)
_UNUSED = re.compile(
    r"(classifier|fc|pooler|text_model|conv_head|norm_head|bn2)\..*|logit_(scale|bias)"
    r"|.*\.(num_batches_tracked|position_ids|mask_token)"
)


class _OnDemand:
    def __getattr__(self, name: str) -> Any:
        return pkgutil.resolve_name(f"keras.layers:{name}")


layers: Any = _OnDemand()  # Keras's. A network's facts are read without TensorFlow


class _Tensors(dict[str, np.ndarray]):
    """Notes which are read."""

    read: set[str]

    def __getitem__(self, name: str) -> np.ndarray:
        self.read.add(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


@dataclasses.dataclass(frozen=True)
class Backbone(abc.ABC):
    """A folder with `config.json`, `model.safetensors` and perhaps `preprocessor_config.json`.

    The network is a row of `depth` parts, which can be cut apart, and frozen or fine-tuned.
    """

    folder: Path
    name: str
    key: str  # what a run calls it
    config: dict[str, Any] = dataclasses.field(compare=False, repr=False)
    skipped: tuple[str, ...] = ()  # those of its `optional_blocks` that are left out

    parts: ClassVar[str] = "stages"
    quantizes: ClassVar[bool] = False  # whether INT8 needs no calibration
    files: ClassVar[tuple[str, ...]] = (CONFIG, WEIGHTS, PROCESSOR)  # all that it may read
    understood: ClassVar[str] = ""  # a pattern of the settings that it follows or checks

    @classmethod
    def refuse_unknown(cls, config: dict[str, Any]) -> None:
        """Raises `ValueError` for a setting that `layers` would not follow."""
        settings = config | {"model_args": None} | (config.get("model_args") or {})  # as timm saves them
        given = (name for name, value in settings.items() if value not in (None, {}))
        if unknown := [
            x for x in given if not _HARMLESS.fullmatch(x) and not re.fullmatch(cls.understood, x)
        ]:
            raise ValueError(f"its {CONFIG} has settings that are not understood: {', '.join(unknown)}")

    @property
    def usual_statistics(self) -> Any:
        """ImageNet's, for a network that gives none."""
        return (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

    @property
    @abc.abstractmethod
    def depth(self) -> int: ...

    @abc.abstractmethod
    def sizes(self, limit: int) -> list[int]:
        """The sides of the inputs that suit it, rising to `limit`. There is always one."""

    @abc.abstractmethod
    def multiply_adds(self, size: int, start: int, stop: int) -> float:
        """Of these parts, for one square image. A rough count, from the shapes of the weights."""

    @abc.abstractmethod
    def layers(self, x: Tensor, start: int, stop: int, ending: str | None) -> Tensor:
        """Applies the parts from `start` up to `stop` to normalized pixels, or to the part before's output.

        `ending` is `pooled` for a 1x1 map, `map` for one that cells can read, or None if a part follows.
        """

    def as_map(self, x: Tensor, size: Size) -> Tensor:
        """What `layers` ends in for cells, in the proportions of an image of this size."""
        return x

    @property
    def reads_text(self) -> bool:
        return False

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Into the space of its pooled features, if it `reads_text`."""
        raise NotImplementedError

    @property
    def optional_blocks(self) -> dict[str, int]:
        """The residual blocks that it can do without, each with the part that it is in."""
        return {}

    def without(self, blocks: Sequence[str]) -> Self:
        if unknown := [name for name in blocks if name not in self.optional_blocks]:
            raise ValueError(f"`skipped` must name some of {list(self.optional_blocks)}; got {unknown}.")
        return dataclasses.replace(self, skipped=tuple(blocks)) if blocks else self

    @property
    def cuts(self) -> list[int]:
        """The depths at which it may end: all of it, three quarters, a half and a quarter."""
        return sorted({max(1, self.depth * quarters // 4) for quarters in (1, 2, 3, 4)}, reverse=True)

    @functools.cached_property
    def _preprocessing(self) -> dict[str, Any]:
        path = self.folder / PROCESSOR
        return json.loads(path.read_bytes()) if path.exists() else self.config.get("pretrained_cfg", {})

    @property
    def own_size(self) -> int | None:
        """The side of the images that it was trained on, if its files tell."""
        given = self._preprocessing
        cropped = given.get("do_center_crop") and given.get("crop_size")
        size = cropped or given.get("size") or given.get("input_size")
        if size:
            return int(np.max([x for x in size.values() if x] if isinstance(size, dict) else size))
        # This one may be the grid of its positions alone: DINOv2's is 518, whatever it was tuned at.
        size = self.config.get("vision_config", self.config).get("image_size")
        return size and min(USUAL_SIZE, int(np.max(size)))

    @property
    def pixel_statistics(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and deviation of each channel that it was trained with, on a scale of 0 to 1."""
        given = self._preprocessing
        mean, deviation = (
            given.get(f"image_{key}") or given.get(key) or usual
            for key, usual in zip(("mean", "std"), self.usual_statistics, strict=True)
        )
        mean, deviation = (mean, deviation) if given.get("do_normalize", True) else (0, 1)
        scale = round(255 * given.get("rescale_factor", 1 / 255), 9) if given.get("do_rescale", True) else 255
        return np.broadcast_to(mean, 3) / scale, np.broadcast_to(deviation, 3) / scale

    def refuse_quantized(self) -> None:
        with safetensors.safe_open(self.folder / WEIGHTS, "numpy") as file:
            for name in (x for x in file.keys() if not _UNUSED.fullmatch(self._own_name(x))):  # noqa: SIM118
                if (kind := file.get_slice(name).get_dtype()) not in ("F64", "F32", "F16", "BF16"):
                    raise ValueError(f"its tensor {name} is quantized ({kind}); give the float weights")

    def refuse_unread(self) -> None:
        """Once the whole network has been built."""
        if unread := sorted(x for x in self.shapes.keys() - self._read if not _UNUSED.fullmatch(x)):
            raise ValueError(
                f"{len(unread)} of its tensors, such as {unread[0]}, have no place in the usual network"
            )

    @functools.cached_property
    def _read(self) -> set[str]:
        return set()

    @functools.cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        with safetensors.safe_open(self.folder / WEIGHTS, "numpy") as file:
            names = file.keys()
            return {self._own_name(name): tuple(file.get_slice(name).get_shape()) for name in names}

    def tensors(self, prefix: str = "") -> dict[str, np.ndarray]:
        import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16)

        with safetensors.safe_open(self.folder / WEIGHTS, "numpy") as file:
            names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
            found = _Tensors({self._own_name(x): np.asarray(file.get_tensor(x), np.float32) for x in names})
        found.read = self._read
        return found

    def _own_name(self, name: str) -> str:
        """A weight's PyTorch name, less the prefix that a classifier puts before it."""
        return name.removeprefix(f"{self.config.get('model_type')}.")


def input_shape(size: Size) -> tuple[int, int, int]:
    return (size[0], size[1], 3) if isinstance(size, Sequence) else (size, size, 3)


def loaded(layer: Any, name: str, values: list[np.ndarray], *inputs: Tensor) -> Tensor:
    """Calls a Keras layer, and gives it `values` in the order of its weights."""
    layer.name = f"backbone.{name}"  # by which tuned weights find their way into another build
    output = layer(*inputs)
    for weight, value in zip(layer.weights, values, strict=True):
        weight.assign(np.reshape(value, weight.shape))
    return output
