"""What every family of pretrained networks declares."""

import abc
import dataclasses
import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import safetensors

from models.layers import Tensor

CONFIG, WEIGHTS, PROCESSOR = "config.json", "model.safetensors", "preprocessor_config.json"
TOKENIZER = "tokenizer.json"


@dataclasses.dataclass(frozen=True)
class Backbone(abc.ABC):
    """A folder with `config.json`, `model.safetensors` and perhaps `preprocessor_config.json`.

    The network is a row of `depth` parts, which can be cut apart, and frozen or fine-tuned.
    """

    folder: Path
    name: str
    key: str  # what a run calls it
    config: dict[str, Any] = dataclasses.field(compare=False, repr=False)

    parts: ClassVar[str] = "stages"
    quantizes: ClassVar[bool] = False  # whether INT8 needs no calibration
    files: ClassVar[tuple[str, ...]] = (CONFIG, WEIGHTS, PROCESSOR)  # all that it may read
    usual_statistics: ClassVar[Any] = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's

    @classmethod  # noqa: B027
    def check(cls, config: dict[str, Any]) -> None:
        """Raises `ValueError` for a setting that `layers` would not follow."""

    @property
    @abc.abstractmethod
    def depth(self) -> int: ...

    @abc.abstractmethod
    def sizes(self, limit: int) -> list[int]:
        """The sides of the inputs that suit it, rising to `limit`. There is always one."""

    @abc.abstractmethod
    def multiply_adds(self, size: int, start: int, stop: int) -> float:
        """Of these parts, for one image. A rough count, from the shapes of the weights."""

    @abc.abstractmethod
    def layers(self, x: Tensor, start: int, stop: int, ending: str | None) -> Tensor:
        """Applies the parts from `start` up to `stop` to normalized pixels, or to the part before's output.

        `ending` is `pooled` for a 1x1 map, `map` for one that cells can read, or None if a part follows.
        """

    @property
    def reads_text(self) -> bool:
        return False

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Into the space of its pooled features, if it `reads_text`."""
        raise NotImplementedError

    @property
    def cuts(self) -> list[int]:
        """The depths at which it may end: all of it, three quarters, a half and a quarter."""
        return sorted({max(1, self.depth * quarters // 4) for quarters in (1, 2, 3, 4)}, reverse=True)

    @property
    def pixel_statistics(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and deviation of each channel that it was trained with, on a scale of 0 to 1."""
        path = self.folder / PROCESSOR
        given = json.loads(path.read_bytes()) if path.exists() else self.config.get("pretrained_cfg", {})
        mean, deviation = (
            given.get(f"image_{key}") or given.get(key) or usual
            for key, usual in zip(("mean", "std"), self.usual_statistics, strict=True)
        )
        return np.broadcast_to(mean, 3), np.broadcast_to(deviation, 3)

    @functools.cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        with safetensors.safe_open(self.folder / WEIGHTS, "numpy") as file:
            names = file.keys()
            return {self._own_name(name): tuple(file.get_slice(name).get_shape()) for name in names}

    def tensors(self, prefix: str = "") -> dict[str, np.ndarray]:
        import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16)

        with safetensors.safe_open(self.folder / WEIGHTS, "numpy") as file:
            names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
            return {self._own_name(name): np.asarray(file.get_tensor(name), np.float32) for name in names}

    def _own_name(self, name: str) -> str:
        """A weight's PyTorch name, less the prefix that a classifier puts before it."""
        return name.removeprefix(f"{self.config.get('model_type')}.")


def loaded(layer: Any, name: str, values: list[np.ndarray], *inputs: Tensor) -> Tensor:
    """Calls a Keras layer, and gives it `values` in the order of its weights."""
    layer.name = f"backbone.{name}"  # by which tuned weights find their way into another build
    output = layer(*inputs)
    for weight, value in zip(layer.weights, values, strict=True):
        weight.assign(np.reshape(value, weight.shape))
    return output
