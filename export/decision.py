"""From a classifier's probabilities to its label: a class, or none of these.

This is the reference, in NumPy. `onnx_decision` and `serving` put the same into the exported files.
"""

import dataclasses
from pathlib import Path
from typing import Self

import numpy as np

from export.signature import NONE

FILE = "decision.npz"
MOST_AXES = 64
_SAMPLED_SIDE = 32  # px
_NO_LIMIT = 1e30


def stride_for(side: int) -> int:
    """Odd, so that a pattern of alternating pixels does not pass for a blank."""
    return side // _SAMPLED_SIDE | 1


def contrast(images: np.ndarray) -> np.ndarray:
    """The mean distance of some pixels from the image's mean color, in gray levels."""
    step = stride_for(min(images.shape[1:3]))
    pixels = images[:, ::step, ::step].astype(np.float32)
    return np.abs(pixels - pixels.mean((1, 2), keepdims=True)).mean((1, 2, 3))


@dataclasses.dataclass(frozen=True)
class Decision:
    """The class whose probability times its weight is largest, unless the image is blank or unfamiliar.

    Attributes:
        center, axes: of the features that enter the last dense layer. An image's distance is that from the
            center, shortened along the axes, in which the training images vary most.
        reach: the largest squared distance of a familiar image.
        most_left: the most of its squared distance that the shortening may leave, as a share.
    """

    weights: np.ndarray
    center: np.ndarray
    axes: np.ndarray  # [features, axes]
    reach: float = _NO_LIMIT
    least_contrast: float = 0
    most_left: float = 2

    @classmethod
    def plain(cls, features: int, classes: int) -> Self:
        """Always the likeliest class, at the cost of any other decision."""
        return cls(np.ones(classes), np.zeros(features), np.zeros((features, min(MOST_AXES, features))))

    def distances(self, features: np.ndarray) -> np.ndarray:
        offsets = features - self.center
        return ((offsets - offsets @ self.axes @ self.axes.T) ** 2).sum(1)

    def rejected(self, images: np.ndarray, features: np.ndarray, leeway: float = 1) -> np.ndarray:
        limits = np.minimum(self.reach, self.most_left * ((features - self.center) ** 2).sum(1))
        return (self.distances(features) > leeway * limits) | (
            leeway * contrast(images) < self.least_contrast
        )

    def allows(
        self, labels: np.ndarray, images: np.ndarray, features: np.ndarray, probabilities: np.ndarray
    ) -> np.ndarray:
        """Whether each label is the decision, or could be by rounding."""
        surely, perhaps = (self.rejected(images, features, leeway) for leeway in (1.01, 0.99))
        scores = probabilities * self.weights
        best = scores[np.arange(len(labels)), labels] >= 0.99 * scores.max(1)
        return np.where(labels == NONE, perhaps, best & ~surely)

    def save(self, path: Path) -> None:
        np.savez(path, **dataclasses.asdict(self))


def stored_in(folder: Path, features: int, classes: int) -> Decision:
    """Where the folder has none, the plain one."""
    if not (folder / FILE).exists():
        return Decision.plain(features, classes)
    with np.load(folder / FILE) as file:
        limits = [float(file[name]) for name in ("reach", "least_contrast", "most_left")]
        return Decision(file["weights"], file["center"], file["axes"], *limits)
